"""`tasks.TableClassifier` and `tasks.TableRegressor`."""

import datetime
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import metrics
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import sampan
from sampan._step.strategy import Strategy
from sampan.tasks import TableClassifier, TableRegressor, _samples, _table_estimators, _table_file
from sampan.tasks._table_networks import Linear

QUICK = {"validation": 0, "epochs": 12}
KINDS = {"text": ["note"], "categorical": ["zip"]}


def houses(count, seed=0):
    """Each column adds to the price in its own way."""
    random = np.random.default_rng(seed)
    area, (city, code, pool, sunny, gap, late) = (
        random.normal(size=count),
        random.random((6, count)) < 0.5,
    )
    columns = {
        "area": [
            None if missing else 1e6 + x for x, missing in zip(area.tolist(), gap, strict=True)
        ],
        "city": np.where(city, "Zürich", "Oslo").tolist(),
        "zip": (np.where(code, 20, 10) + 20 * random.integers(2, size=count)).tolist(),
        "extras": [["lift", "pool"] if has else ["lift"][: i % 2] for i, has in enumerate(pool)],
        "note": [
            f"a {'sunny' if is_ else 'dark'} flat, no. {i % 7}" for i, is_ in enumerate(sunny)
        ],
        "sold": [datetime.datetime(2020 + 3 * int(is_), 1, 1) for is_ in late],
        "new": (area > 0).tolist(),
    }
    return columns, 5e8 + np.where(gap, 2, area) + 2.0 * city + code + pool + sunny + late


@pytest.fixture(scope="module")
def regressor():
    return TableRegressor(**KINDS, **QUICK).fit(*houses(600))


def test_every_kind_of_column_is_learnt(regressor):
    assert regressor.score(*houses(300, seed=1)) > 0.97
    kinds = ["number", "category", "category", "list", "text", "category", "number"]
    assert list(regressor.input_columns_.values()) == kinds


def as_text(columns):
    def cell(value):
        return "|".join(value) if isinstance(value, list) else "" if value is None else str(value)

    return {name.upper(): list(map(cell, cells)) for name, cells in columns.items()}


FORMS = {
    "pandas": pd.DataFrame,
    "pandas with its own types": lambda c: (
        pd.DataFrame(c).convert_dtypes().astype({"city": "category"})
    ),
    "polars": pl.DataFrame,
    "polars with categories": lambda c: pl.DataFrame(c).cast(
        {"city": pl.Categorical, "zip": float}
    ),
    "arrow in chunks": lambda c: pa.concat_tables([pa.table(c)[:3], pa.table(c)[3:]]),
    "rows": lambda c: pa.table(c).to_pylist(),
    "tuples": lambda c: list(zip(*c.values(), strict=True)),
    "other order, and more": lambda c: dict(reversed(c.items())) | {"more": c["zip"]},
    "text": as_text,
    "json": lambda c: json.loads(json.dumps(c, default=str)),
    "a time zone": lambda c: c | {"sold": [f"{day:%F}T01:00:00+01:00" for day in c["sold"]]},
    "decomposed accents": lambda c: c | {"city": [s.replace("ü", "u\u0308") for s in c["city"]]},
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_predicts_alike_in_any_form(regressor, form):
    columns, _ = houses(20)
    np.testing.assert_allclose(
        regressor.predict(FORMS[form](columns)), regressor.predict(columns), rtol=0, atol=1e-4
    )


def test_a_row_does_not_depend_on_the_others(regressor):
    row = pa.table(houses(1)[0]).to_pylist()[0]
    changes = [{}, {"zip": "A1", "extras": "pool"}, {"zip": 1.5, "area": "n/a"}, {"zip": True}]
    changes += [
        {"city": 3, "area": 1e300},
        {"area": float("-inf")},
        dict.fromkeys(row),
        {"zip": 2**70},
    ]
    rows = [row | change for change in changes]
    alone = [regressor.predict_records([one])[0]["value"] for one in rows]
    np.testing.assert_allclose(regressor.predict(rows), alone, rtol=0, atol=1e-4)
    assert np.abs(np.array(alone) - 5e8).max() < 50
    assert (
        regressor.predict([]).shape == regressor.predict(pa.table(houses(1)[0])[:0]).shape == (0,)
    )


def test_interactions_are_learnt_and_noise_is_not():
    random = np.random.default_rng(0)
    table = {"a": random.choice(["x", "y"], 3000), "b": random.normal(size=3000)}
    table["id"] = np.char.add("id", np.arange(3000).astype(str))
    training, held = (
        {name: x[part] for name, x in table.items()} for part in (slice(2500), slice(2500, None))
    )
    labels = (table["a"] == "x") ^ (table["b"] > 0)
    assert TableClassifier(epochs=8).fit(training, labels[:2500]).score(held, labels[2500:]) > 0.95
    noise = TableClassifier().fit(training, random.random(2500) < 0.2).predict_proba(held)[:, 1]
    assert np.abs(noise - 0.2).mean() < 0.04


def test_class_weights_and_lists_of_labels():
    table = {"x": ["same"] * 200}
    model = TableClassifier(class_weight="balanced", epochs=3).fit(table, [0, 0, 0, 1] * 50)
    assert model.predict_proba(table)[0, 1] == pytest.approx(0.5, abs=0.05)
    table, labels = {"x": ["a", "b", "c"] * 60}, [["p", "q"], [], ["q"]] * 60
    assert TableClassifier(**QUICK).fit(table, labels).predict(table) == labels


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_sorted_file_trains_from_disk(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(_table_estimators, "SAMPLE_BYTES", 1)
    monkeypatch.setattr(_table_file, "BATCH_CELLS", 4000)
    monkeypatch.setattr(_samples, "PIECE_ROWS", 16)
    monkeypatch.setattr(_samples, "SHUFFLED_BYTES", 100_000)
    written, write = [], _samples.OnDisk.write
    monkeypatch.setattr(
        _samples.OnDisk, "write", lambda *a: written.append(write(*a)) or written[-1]
    )
    columns, prices = houses(3000)
    labels, path = np.digitize(prices, [5e8 + 3, 5e8 + 5]), tmp_path / f"houses.{suffix}"
    frame = pd.DataFrame(as_text(columns) if suffix == "csv" else columns).assign(band=labels)
    frame = frame.sort_values("band")
    if suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True, date_format="iso")
    else:
        getattr(frame, f"to_{suffix}")(path)
    model = TableClassifier(**KINDS, epochs=6, validation=0.2).fit(path, "band")
    assert list(map(len, written)) == [3000]
    assert model.classes_.tolist() == [0, 1, 2]
    kinds = [column.kind for column in model._fit.features.columns]
    assert kinds == ["number", "category", "category", "list", "text", "date", kinds[-1]]
    assert model.score(columns, labels) > 0.85
    assert model.report(path, "band") == model.report(frame, frame["band"])


def test_partial_fit_learns_new_values_and_keeps_old_ones(tmp_path):
    old, new = ({"word": list(letters) * 200} for letters in ("ab", "cd"))
    model = TableClassifier(validation=0).partial_fit(
        old, ["x", "y"] * 200, classes=["x", "y", "z"]
    )
    model.save(tmp_path / "file")
    for copy in model, sampan.tasks.load(tmp_path / "file"):
        for _ in range(8):
            copy.partial_fit(new, ["y", "z"] * 200).partial_fit(
                {"word": ["a", "b"] * 20}, ["x", "y"] * 20
            )
        assert pickle.loads(pickle.dumps(copy)).predict({"word": list("abcd")}).tolist() == list(
            "xyyz"
        )
    before = model.predict_proba(new)
    with pytest.raises(sampan.DataError, match=r"the class 'w' is not among .* classes="):
        model.partial_fit(new, ["y"] * 399 + ["w"])
    model.partial_fit({"word": []}, [])
    np.testing.assert_array_equal(model.predict_proba(new), before)


def test_partial_fit_follows_a_change_in_a_file(tmp_path):
    x = np.linspace(0, 1, 300)
    model = TableRegressor(**QUICK).partial_fit({"x": x}, x)
    pd.DataFrame({"other": 1, "y": 1 - x, "X": x}).to_csv(tmp_path / "a.csv")
    assert model.partial_fit(tmp_path / "a.csv", "y").score({"x": x}, 1 - x) > 0.9
    assert model.score(tmp_path / "a.csv", "y") == pytest.approx(model.score({"x": x}, 1 - x))


def test_saving_pickling_and_the_seed(regressor, tmp_path):
    columns, prices = houses(600)
    regressor.save(tmp_path / "file")
    copies = sampan.tasks.load(tmp_path / "file"), pickle.loads(pickle.dumps(regressor))
    for copy in *copies, clone(regressor).fit(columns | {"price": prices}, "price"):
        assert copy.get_params() == regressor.get_params()
        np.testing.assert_array_equal(copy.predict(columns), regressor.predict(columns))


def test_scikit_learn(regressor):
    assert (is_classifier(TableClassifier()), is_regressor(regressor)) == (True, True)
    x = np.random.default_rng(0).integers(3, size=(200, 2))
    for steps, y in (
        (make_pipeline(OneHotEncoder(), TableClassifier(**QUICK)), x[:, 0] == 1),
        (make_pipeline(StandardScaler(), TableRegressor(**QUICK)), x @ [1, 2]),
    ):
        assert cross_val_score(steps, x, y, cv=2).min() > 0.95
    columns, y = houses(50, seed=2)
    found = regressor.predict(columns)
    assert regressor.report(columns, y) == pytest.approx(
        {
            "rmse": metrics.mean_squared_error(y, found) ** 0.5,
            "mae": metrics.mean_absolute_error(y, found),
            "r2": metrics.r2_score(y, found),
        }
    )


@pytest.mark.parametrize(
    ("model", "table", "y", "message"),
    [
        (TableClassifier(), {"a": [1, 2]}, [1, 1], "too few classes"),
        (TableClassifier(), {"a": [1, 2]}, [0, 1, 1], "2 rows, but 3 labels"),
        (TableClassifier(), {"a": [1, 2], "b": [1]}, [0, 1], "columns differ in length"),
        (TableClassifier(), {"a": [1, 2]}, [0, None], "label 1 is None"),
        (TableClassifier(), {"a": [1, 2]}, "b", "no column 'b'; it has 'a'"),
        (TableClassifier(), {"a": [1, 2]}, "a", "0 columns to learn from"),
        (TableClassifier(), {"a": []}, [], "has no rows"),
        (TableClassifier(), {"a": [1, "two"]}, [0, 1], "'a', 'two' is not a number.*categorical="),
        (TableClassifier(), {"a": [[0.5], [1.5]]}, [0, 1], "the column 'a' has the type"),
        (TableClassifier(), {"a": [{"b": 1}, 2]}, [0, 1], "in the column 'a'"),
        (TableClassifier(), ["a", "b"], [0, 1], "the table is a list"),
        (TableClassifier(), [[1], [1, 2]], [0, 1], "rows differ in length"),
        (TableClassifier(), "a.csv", [0, 1], "the name of a column"),
        (TableClassifier(text=["b"]), {"a": [1, 2]}, [0, 1], "text=: the table has no column 'b'"),
        (TableClassifier("a", ["A"]), {"a": [1, 2]}, [0, 1], "in both"),
        (TableRegressor(), {"a": [1, 2]}, [1, float("nan")], "target 1 is nan"),
        (TableRegressor(), {"a": [1, 2]}, ["x", "y"], "'x' is not a number.*TableClassifier"),
        (TableRegressor(), {"a": [1, 2]}, np.eye(2), "must be one column"),
    ],
)
def test_bad_input_to_fit_is_named(model, table, y, message):
    with pytest.raises(sampan.Error, match=message):
        model.fit(table, y)


def test_bad_input_to_predict_is_named(regressor):
    columns, _ = houses(2)
    for table, message in (
        (columns | {"area": [1, "big"]}, "'area', 'big' is not a number"),
        (columns | {"sold": ["soon", None]}, "'sold', 'soon' is not a date"),
        (columns | {"city": [["a"], ["b"]]}, r"'city', \['a'\] is not a single value"),
        ({"area": [1]}, "no column 'city'"),
        (np.zeros((2, 3)), "has 3 columns, but it was trained on 7"),
    ):
        with pytest.raises(sampan.DataError, match=message):
            regressor.predict(table)


@pytest.mark.filterwarnings("error")
def test_digits_as_strings_are_codes():
    table = {"a": list(map(str, range(20)))}
    TableClassifier(categorical=["a"], epochs=1, validation=0).fit(table, [0, 1] * 10)
    with pytest.raises(UserWarning, match="'a' holds digits as strings"):
        TableClassifier().fit(table, [0, 1] * 10)


@pytest.mark.parametrize("cell", [str, lambda code: [code]], ids=["category", "list"])
def test_codes_may_lose_their_leading_zeros(cell, tmp_path):
    def table(*codes):
        return {"zip": [cell(code) for code in codes]}

    model = TableClassifier(categorical=["zip"], **QUICK)
    model.fit(table("02134", "00501", "000"), ["a", "b", "c"])
    model.save(tmp_path / "model")
    for one in model, sampan.tasks.load(tmp_path / "model"):
        np.testing.assert_array_equal(
            one.predict_proba(table("2134", "0501", "0")),
            model.predict_proba(table("02134", "00501", "000")),
        )
    model.fit(table(*["01", "1", "001"] * 40), ["a", "b", "c"] * 40)
    assert list(model.predict(table("01", "1", "001"))) == ["a", "b", "c"]


@pytest.mark.parametrize("cell", [str, lambda name: [name]], ids=["category", "list"])
def test_a_no_break_space_in_a_category_is_a_space(cell):
    def table(*names):
        return {"city": [cell(name) for name in names]}

    model = TableClassifier(**QUICK).fit(table("New York", "San\xa0Jose"), ["a", "b"])
    np.testing.assert_array_equal(
        model.predict_proba(table("New\xa0York", "New\u202fYork", "San Jose")),
        model.predict_proba(table("New York", "New York", "San\xa0Jose")),
    )


def test_empty_rows_and_late_cells_of_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(_table_file, "BATCH_CELLS", 1)
    path = tmp_path / "a.csv"
    path.write_text("x,y\n" + ",a\n" * 100 + "1,b\n2,b\n" * 50 + ",\n,\n")
    model = TableClassifier(**QUICK).fit(path, "y")
    assert (model.input_columns_, model.score(path, "y")) == ({"x": "number"}, 1)


@pytest.mark.parametrize("labels", [("1", "a", "b"), ("a", "a|b", "b")])
def test_a_few_rows_have_the_labels_of_training(tmp_path, labels):
    path = tmp_path / "a.csv"
    path.write_text("x,y\n" + "p,{}\nq,{}\nr,{}\n".format(*labels) * 50)
    model = TableClassifier(**QUICK).fit(path, "y")
    path.write_text(f"x,y\np,{labels[0]}\n")
    assert model.partial_fit(path, "y").score(path, "y") == 1


def test_a_reader_that_runs_dry_is_refused():
    tables = iter([{"a": [1, 2], "y": [0, 1]}])
    with pytest.raises(sampan.DataError, match="the same rows each time"):
        TableClassifier().fit(lambda: tables, "y")


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, pa.table])
def test_batch_slices_a_table_into_whole_columns(form):
    ids = sampan.layer.data("ids", sampan.data_type.integer_value_sequence(9))
    x = sampan.layer.data("x", sampan.data_type.dense_vector(1))
    output = sampan.layer.fc([sampan.layer.pooling(sampan.layer.embedding(ids, 2)), x], 1)
    model = sampan.Model(output, sampan.parameters.create(output))
    columns = {
        "shape": list("abcde"),
        "x": [0.0, 1, 2, 3, 4],
        "ids": [[1], [], [2, 3], [4], [5, 6]],
    }
    columns["x"] = list(map(float, columns["x"]))
    batches = sampan.batch(form(columns), 2)
    assert [len(batch) for batch in batches()] == [2, 2, 1]
    np.testing.assert_allclose(np.vstack([*map(model.predict, batches())]), model.predict(columns))


def test_a_cell_is_read_alike_whatever_shares_its_batch():
    names = ["1", "1.0", "1e-7", "1e-07", "b'1'"]
    rows = [{"text": name, "kind": name, "size": 0.5} for name in names * 20]
    model = TableRegressor(text=["text"], categorical=["kind"], **QUICK)
    model.fit(rows, list(range(len(names))) * 20)
    for column in ("text", "kind"):
        for cell in (1.0, 1e-7, b"1"):
            row = rows[0] | {column: cell}
            assert model.predict([row, rows[0]])[0] == pytest.approx(model.predict([row])[0])
    with pytest.raises(sampan.DataError, match=r"'size', \{\} is not a number"):
        model.predict([rows[0] | {"size": {}}])


def test_an_error_says_where_the_readers_options_are_given(tmp_path):
    path = tmp_path / "cities.csv"
    path.write_text("city,coast\n" + "上海,yes\n北京,no\n" * 20, encoding="gbk")
    advice = r"encoding=.*give reader\.table\(path, columns, types, batch_size=4096"
    with pytest.raises(sampan.FormatError, match=advice):
        TableClassifier(**QUICK).fit(path, "coast")
    rows = sampan.reader.table(path, ["city", "coast"], {}, batch_size=4096, encoding="gbk")
    model = TableClassifier(**QUICK).fit(rows, "coast")
    assert list(model.predict({"city": ["上海", "北京"]})) == ["yes", "no"]
    with pytest.raises(sampan.FormatError, match=advice):
        model.predict(path)
    with pytest.raises(sampan.FormatError, match=advice):
        model.score(path, "coast")


def test_an_epoch_does_not_copy_the_unused_rows_of_the_hashed_table(monkeypatch):
    copied, saved_part = [], Strategy.saved_part

    def counting(self, name, begin, count):
        copied.append(count)
        return saved_part(self, name, begin, count)

    monkeypatch.setattr(Strategy, "saved_part", counting)
    classifier = TableClassifier(epochs=3).fit({"city": list("abcde") * 20}, list("vwxyz") * 20)
    assert 0 < sum(copied) < classifier.model_.parameters["_linear.w1"].size


@pytest.mark.parametrize("names", [None, ["new"], ["extras"]])  # "new" alone uses no bucket
def test_training_on_the_used_buckets_equals_training_on_all(monkeypatch, names):
    columns, prices = houses(101)
    table = {name: columns[name] for name in names or columns}
    compact = TableRegressor(epochs=3).fit(table, prices).model_.parameters
    monkeypatch.setattr(_table_estimators, "CompactLinear", lambda features, _: Linear(features))
    whole = TableRegressor(epochs=3).fit(table, prices).model_.parameters
    for name in whole:
        np.testing.assert_array_equal(compact[name], whole[name])
