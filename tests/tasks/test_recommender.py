"""`Recommender`."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.metrics import classification_report
from sklearn.model_selection import ShuffleSplit, cross_val_score
from sklearn.preprocessing import MultiLabelBinarizer

import sampan
from sampan import tasks
from sampan.tasks import Recommender, _recommender

# 200 rows: each user has five of the eight items of one of four shelves.
RANDOM = np.random.default_rng(0)
USERS = np.repeat(np.arange(40), 5)
ITEMS = [f"{'abcd'[user % 4]}{n}" for user in range(40) for n in RANDOM.permutation(8)[:5]]


def own(user):
    return set(ITEMS[5 * user : 5 * user + 5])


def shelf(letter):
    return {f"{letter}{n}" for n in range(8)}


@pytest.fixture(scope="module")
def fitted():
    return Recommender().fit(USERS, ITEMS)


def test_users_get_the_rest_of_their_shelf(fitted):
    for user, found in enumerate(fitted.recommend(range(40), 3)):
        assert set(found) == shelf("abcd"[user % 4]) - own(user)
    assert set(fitted.recommend([1], 8, exclude_seen=False)[0]) == shelf("b")
    assert fitted.score([0, 0, 1], [min(shelf("a") - own(0)), "new", min(own(1))], k=3) == 0.25


def test_an_item_is_learnt_even_if_all_its_users_were_held_out(monkeypatch):
    def all_of_b3(histories, *_):
        return histories.values == sorted(set(ITEMS)).index("b3")

    monkeypatch.setattr(_recommender, "_held_out", all_of_b3)
    lacking = [user for user in range(1, 40, 4) if "b3" not in own(user)]
    found = Recommender().fit(USERS, ITEMS).recommend(lacking, 3)
    assert ["b3" in items for items in found] == [True] * len(lacking) != []


def test_a_stranger_gets_the_popular_items_and_no_row_shifts(fitted):
    popular = sorted(set(ITEMS), key=lambda item: (-ITEMS.count(item), item))[:10]
    first, second = fitted.recommend([3, 4])
    assert fitted.recommend([99, 3, "nobody", "4"]) == [popular, first, popular, second]
    assert fitted.recommend([]) == []
    assert len(fitted.recommend([0], 1000)[0]) == 32 - 5
    assert fitted.predict_records([{"user": 3}], top=2) == [{"items": first[:2]}]


def test_an_integer_id_is_found_however_a_file_spells_it(fitted):
    assert fitted.recommend(["007", "7.0", " 7 "]) == fitted.recommend([7]) * 3
    assert (
        fitted.recommend(["7.5", "7a"]) == fitted.recommend([99]) * 2 != fitted.recommend([7]) * 2
    )
    strings = Recommender(epochs=1).fit(["7", "007"], ["a", "b"])
    assert strings.recommend(["7", "007", 7]) == [["b"], ["a"], ["b"]]


def test_a_string_of_digits_is_found_without_its_zeros_unless_two_could_be_meant():
    fitted = Recommender(epochs=1).fit(["042", "07", "007"], ["01", "02", "03"])
    assert fitted.recommend([42, "42", "42.0"]) == fitted.recommend(["042"]) * 3
    assert [len(items) for items in fitted.recommend([42, 7])] == [2, 3]  # 7 has had nothing
    assert fitted.similar([1]) == fitted.similar(["01"])


def test_the_report_is_scikit_learns_for_sets_of_labels(fitted):
    wanted = {0: ["a0", "a1", "a2", "new"], 1: sorted(shelf("b")), 99: ["c1"]}
    found = fitted.recommend(list(wanted), 4)
    sets = MultiLabelBinarizer().fit([*wanted.values(), *found])
    expected = classification_report(
        sets.transform(wanted.values()),
        sets.transform(found),
        target_names=sets.classes_,
        output_dict=True,
        zero_division=0,
    )
    users, items = zip(*((user, item) for user in wanted for item in wanted[user]), strict=True)
    report = fitted.report(users, items, k=4)
    assert dict(report) == {name: pytest.approx(row) for name, row in expected.items()}


def test_similar_items_share_a_shelf(fitted):
    assert list(map(set, fitted.similar(["a0", "c5"], 7))) == [
        shelf("a") - {"a0"},
        shelf("c") - {"c5"},
    ]
    with pytest.raises(sampan.DataError, match="'z' was not in fit"):
        fitted.similar(["a0", "z"])


def test_a_file_and_a_pickle_hold_everything(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    for copy in (tasks.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        assert copy.recommend([0, 7, 99]) == fitted.recommend([0, 7, 99])
        assert copy.similar(["a1"]) == fitted.similar(["a1"])


@pytest.mark.parametrize("column", [list, pd.Series, pl.Series, pa.array])
def test_neither_the_kind_of_column_nor_order_nor_repeats_matter(column):
    quick = Recommender(epochs=2)
    expected = clone(quick).fit(USERS, ITEMS).recommend(range(40))
    quick.fit(column(USERS.tolist()[::-1] * 2), column(ITEMS[::-1] * 2))
    assert quick.recommend(column(list(range(40)))) == expected


def test_cross_validation():
    folds = ShuffleSplit(2, random_state=0)
    scores = cross_val_score(Recommender(10, validation=0), USERS, ITEMS, cv=folds)
    assert scores.min() > 0.9


def test_users_with_one_item_each_get_the_popular_ones():
    model = Recommender().fit(list("abcdef"), [1, 2, 2, 3, 3, 3])
    assert model.recommend(["a", "d", "z"]) == [[3, 2], [2, 1], [3, 2, 1]]


@pytest.mark.parametrize(
    ("users", "items", "message"),
    [
        ([1, 2], ["a"], "2 users and 1 items"),
        ([], [], "0 users"),
        ([1, 2], ["a", "a"], "the only item is 'a'"),
        ([1, None], ["a", "b"], "user 1 is None"),
        ([1, 2], pd.Series([1, None]), "item 1 is nan"),
        (["a", ""], ["a", "b"], "row 1 of the users is empty"),
        ([1, "2"], ["a", "b"], "all strings or all integers"),
    ],
)
def test_bad_training_data(users, items, message):
    with pytest.raises(sampan.DataError, match=message):
        Recommender().fit(users, items)


def test_bad_arguments(fitted):
    with pytest.raises(sampan.Error, match="batch_size is 1, but must be at least 2"):
        Recommender(batch_size=1).fit(USERS, ITEMS)
    with pytest.raises(sampan.Error, match="exclude_seen"):
        fitted.recommend([0], exclude_seen="no")
