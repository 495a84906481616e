"""Columns of amounts and dates as people write them give the model of the plain ones."""

import datetime

import numpy as np
import pandas as pd
import pytest

import sampan
from sampan.tasks import TableRegressor

NUMBERS = [-1250.5 + 431.25 * i for i in range(30)]
TIMES = [datetime.datetime(2023, 11, 2) + datetime.timedelta(hours=149 * i) for i in range(30)]
DAYS = [time.replace(hour=0) for time in TIMES]
Y = list(range(31))


def fit(cells, **options):
    return TableRegressor(epochs=1, validation=0, **options).fit({"a": cells}, Y[: len(cells)])


def european(text):
    return text.translate(str.maketrans(".,", ",."))


def amounts(form, change=str):
    return NUMBERS, [change(form.format(number)) for number in NUMBERS]


def times(form):
    values = TIMES if "%M" in form else DAYS
    return values, [value.strftime(form) for value in values]


COLUMNS = [
    *map(amounts, ["{:,}", "${:,.2f}", "{}%", "{:,} kg", "{}m²", "{} EUR", "US$ {}", "{}元"]),
    amounts("{:,.2f}\xa0€", european),
    (NUMBERS, [f"(£{-x:,})" if x < 0 else f"£{x:,}" for x in NUMBERS]),
    ([1000 * i for i in range(30)], [f"${1000 * i:,}" for i in range(30)]),
    ([1, 2, 3] * 10, ["1 year", "2 years", "3 Years"] * 10),
    ([*range(30)], [*map(str, range(30))]),
    *map(times, ["%F", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d-%b-%y", "%B %d, %Y"]),
    *map(times, ["%Y年%m月%d日", "%m/%d/%Y %I:%M %p", "%a, %d %b %Y %H:%M:%S GMT", "%FT%H:%MZ"]),
    (TIMES, [f"{t - datetime.timedelta(hours=3.5):%d %b %Y %H:%M} -0330" for t in TIMES]),
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("values", "texts"), COLUMNS, ids=[texts[1] for _, texts in COLUMNS])
def test_a_column_reads_as_the_plain_one(tmp_path, values, texts):
    values, texts, path = [*values, None], [*texts, "n/a"], tmp_path / "a.csv"
    expected = fit(values).predict({"a": values})
    pd.DataFrame({"a": texts, "y": Y}).to_csv(path)
    for model in fit(texts), TableRegressor(epochs=1, validation=0).fit(path, "y"):
        model.save(tmp_path / "model")
        model = sampan.tasks.load(tmp_path / "model")
        np.testing.assert_allclose(model.predict(path), expected, atol=1e-4)
        np.testing.assert_allclose(model.predict({"a": texts[:1]}), expected[:1], atol=1e-4)


def numbered(form):
    return [form.format(i) for i in range(1, 13)]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (numbered("{}/03/2024"), "'1/03/2024' could be in the order 'dmy' or 'mdy'.*date_order="),
        (["13/01/2024", "01/13/2024"], "'01/13/2024' does not have the order 'dmy'"),
        ([f"{year}/12/31" for year in (22, 23, 24)], "could be in the order 'dmy' or 'ymd'"),
        (["31-Dec-24", "31-Dec-55"], "could be in 1955 or 2055"),
        (numbered("{} Dez 2024"), "'1 Dez 2024' is not a date"),
        ([*numbered("{} May 2024"), "31 Feb 2024"], "'31 Feb 2024' is not a date"),
        (numbered("{},500 kg"), "could be 1500 or 1.500; pass decimal="),
        (numbered("{}.500 €"), "could be 1.500 or 1500; pass decimal="),
        ([*numbered("{} kg"), "500 g"], "'500 g' is not in 'kg'"),
        ([*numbered("${}"), "€5"], "'€5' is not in '\\$'"),
        ([*numbered("{}%"), "0.5"], "'0.5' is not in '%'"),
        ([*numbered("{}K"), "2M"], "'2M' is not in 'k'"),
        ([*numbered("${}"), "free"], "'free' is not a number"),
    ],
)
def test_an_unclear_column_is_refused(texts, message):
    with pytest.raises(sampan.DataError, match=f"column 'a', .*{message}.*categorical="):
        fit(texts)
    assert fit(texts, categorical=["a"]).input_columns_ == {"a": "category"}


def test_options_settle_what_is_unclear():
    for texts, values, options in (
        (numbered("{}/03/2024"), numbered("2024-{:02}-03"), {"date_order": "mdy"}),
        (numbered("{},500 kg"), [i + 0.5 for i in range(1, 13)], {"decimal": ","}),
    ):
        model = fit(texts, **options)
        for cells in texts, values:
            assert (model.predict({"a": cells}) == fit(values).predict({"a": values})).all()
    with pytest.raises(sampan.Error, match="date_order is 'us', but must be one of"):
        fit([1, 2], date_order="us")


@pytest.mark.parametrize(
    "texts",
    [
        *map(numbered, ["C{}", "0{}", "{} Main St", "1.{}.10", "{}th", "10.0.0.{}", "{}-20"]),
        ["3G", "4G", "5G"],
        [f"{row}{seat}" for row in range(1, 6) for seat in "ABC"],
        [*numbered("113{}"), *numbered("PC 17{}")],
    ],
    ids=lambda texts: texts[0],
)
def test_names_with_digits_stay_categories(texts):
    assert fit(texts)._fit.features.columns[0].kind == "category"


def test_a_number_beside_strings_keeps_its_point():
    for model in fit(numbered("{},5 kg")), fit(Y, decimal=","):
        found = model.predict({"a": [1.234, "1,234", "n/a"]})
        np.testing.assert_allclose(found[:2], model.predict({"a": [1.234] * 2}), atol=1e-5)


def test_targets_may_be_amounts():
    values, texts = amounts("${:,}")
    found, expected = (TableRegressor(epochs=1).fit({"a": Y[1:]}, y) for y in (texts, values))
    model = TableRegressor(epochs=1, decimal=",").fit({"a": [1, 2]}, ["1.000 €", "3.000 €"])
    assert model._fit.labels.mean == 2000
    assert found.report({"a": Y[1:]}, texts) == expected.report({"a": Y[1:]}, values)
