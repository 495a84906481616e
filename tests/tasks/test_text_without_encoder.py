"""`tasks.TextClassifier` with no encoder."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.metrics import classification_report
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import sampan
from sampan._base import hashing
from sampan._graph import names
from sampan.tasks import TextClassifier, _ngrams, _text_ensemble
from sampan.text import tokenize

COLOURS = ["red", "blue", "绿"]
TEXTS = [
    f"a {colour} {noun}" for noun in ("boat", "cafe", "river", "sky") for colour in COLOURS
] * 5
LABELS = [text.split()[1] for text in TEXTS]


@pytest.fixture(scope="module")
def fitted():
    return TextClassifier().fit(TEXTS, LABELS)


def test_it_learns(fitted):
    assert fitted.classes_.tolist() == sorted(COLOURS)
    assert fitted.predict(["the RED one", "绿色", "bluer"]).tolist() == ["red", "绿", "blue"]
    np.testing.assert_allclose(fitted.predict_proba(["", "unseen"]), 1 / 3, atol=0.15)
    assert fitted.predict_proba([]).shape == (0, 3)


def test_a_result_does_not_depend_on_the_other_texts(fitted, monkeypatch):
    texts = ["", "red", "", "\ud800 a", "blue boat", "a"]
    together = fitted.predict_proba(texts)
    monkeypatch.setattr(_ngrams, "_BLOCK_CHARACTERS", 0)
    np.testing.assert_allclose(fitted.predict_proba(texts), together, rtol=1e-5)


def test_ngrams_are_counted_as_plain_python_counts_them():
    texts = [
        "To be, or not to be",
        "",
        "é",
        "aaaaaa 好的 averyveryverylongword averyveryverylongwore",
    ]
    words, ngrams = _ngrams.encode(texts, with_runs=True)
    for text, keys, rows in zip(texts, words, ngrams, strict=True):
        tokens = tokenize(text)
        line = " ".join(["", *tokens, ""]) if tokens else ""
        pairs = list(zip([None, *tokens], tokens, strict=False))
        runs = [line[i : i + 4] for i in range(len(line) - 3)]
        assert len(keys) == len(tokens)
        for kind, items in enumerate([tokens, pairs, runs]):
            assert sorted(rows[rows[:, 0] >> 30 == kind, 1]) == sorted(map(items.count, set(items)))


def test_hashes_never_change():
    """Saved models hold them. This is the same function on Python's integers."""

    def mixed(value, salt):
        x = (value + salt * 0x9E3779B97F4A7C15) % 2**64
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        return x ^ x >> 31

    assert mixed(0, 1) == 0xE220A8397B1DCDAF  # SplitMix64's first output
    data, lengths = bytes(range(200, 220)), np.arange(21)
    for length, found in zip(
        lengths.tolist(), hashing.of_strings(data, 0 * lengths, lengths), strict=True
    ):
        starts = range(0, length or 1, 8)
        words = (
            mixed(int.from_bytes(data[:length][i : i + 8], "little"), length - i) for i in starts
        )
        assert int(found) == sum(words) % 2**64


def test_many_texts_add_a_network_that_reads_the_order(monkeypatch, tmp_path):
    random = np.random.default_rng(0)
    labels = random.integers(2, size=1200)
    texts = [" x x x ".join(["", *("cat", "dog")[:: 1 - 2 * label], ""]) for label in labels]
    assert TextClassifier(validation=0, epochs=1).fit(texts, labels).score(texts, labels) < 0.6
    monkeypatch.setattr(_text_ensemble, "LEAST_TEXTS_FOR_LSTM", 1000)
    TextClassifier(epochs=1, batch_size=16, validation=0.45).fit(texts, labels).save(tmp_path / "a")
    loaded = sampan.tasks.load(tmp_path / "a")
    assert loaded.score(texts, labels) == 1
    assert np.isfinite(loaded.predict_proba(["", "cat " * 1000])).all()


def test_lists_of_labels_make_it_multi_label():
    labels = [["r"] * ("red" in text) + ["w"] * ("boat" in text) for text in TEXTS]
    model = TextClassifier().fit(TEXTS, pl.Series(labels))
    assert model.predict(TEXTS) == labels
    assert model.report(TEXTS, labels)["micro avg"]["f1-score"] == 1
    first, second = model.predict_records(["a red boat", "a blue sky"], top=1)
    assert (sorted(first["label"]), len(first["score"]), second["label"]) == (["r", "w"], 2, [])
    assert len(second["top"]) == 1


def test_labels_that_look_like_lists_bring_a_warning():
    with pytest.warns(UserWarning, match=r"'Drama\|War' counts as one class"):
        TextClassifier(validation=0).fit(["a", "b", "c"], ["Drama", "Drama|War", "War"])


@pytest.mark.parametrize(
    ("class_weight", "expected"), [({}, 0.2), ("balanced", 0.5), ({1: 12}, 0.75)]
)
def test_class_weights_move_the_probabilities(class_weight, expected):
    model = TextClassifier(class_weight=class_weight).fit(["boat"] * 200, [0, 0, 0, 0, 1] * 40)
    assert model.predict_proba(["boat"])[0, 1] == pytest.approx(expected, abs=0.03)


def test_balanced_weights_do_not_flood_a_rare_class():
    texts = ["usual"] * 1500 + ["hint"] * 400 + ["odd"] * 100
    labels = [0] * 1500 + ([1] + [0] * 9) * 40 + [1, 1, 1, 0, 0] * 20
    model = TextClassifier(class_weight="balanced", validation=0.3).fit(texts, labels)
    assert model.predict(["usual", "hint", "odd"]).tolist() == [0, 0, 1]


def test_a_rare_class_is_chosen_where_it_is_nearly_the_likeliest():
    texts = ["usual"] * 1800 + ["odd"] * 200
    labels = [0] * 1800 + [1, 1, 0, 0, 0] * 40
    for class_weight, expected in (None, [0, 1]), ({}, [0, 0]):
        model = TextClassifier(class_weight=class_weight, validation=0.3).fit(texts, labels)
        assert model.predict(["usual", "odd"]).tolist() == expected


@pytest.mark.parametrize("column", [np.array, pd.Series, pl.Series, pa.array, iter, pd.Categorical])
def test_any_column_gives_the_same_model(fitted, column):
    model = TextClassifier().fit(column(TEXTS), column(LABELS))
    np.testing.assert_array_equal(model.predict_proba(column(TEXTS)), fitted.predict_proba(TEXTS))
    assert (names.namespace().counters, names.namespace().chosen) == ({}, {})


def test_records(fitted):
    (record,) = fitted.predict_records([{"text": "red", "other": 1}], top=9)
    scores = fitted.predict_proba(["red"])[0]
    assert (record["label"], record["score"]) == ("red", scores.max())
    assert [entry["score"] for entry in record["top"]] == sorted(scores, reverse=True)
    with pytest.raises(sampan.DataError, match="input 1 has no column 'text'"):
        fitted.predict_records(["red", {"body": "red"}])
    named = TextClassifier(validation=0).fit(pd.Series(TEXTS, name="review"), LABELS)
    assert named.input_columns_ == {"review": "text"}


def test_saving_and_pickling(fitted, tmp_path):
    fitted.save(tmp_path / "file")
    for copy in sampan.tasks.load(tmp_path / "file"), pickle.loads(pickle.dumps(fitted)):
        assert copy.get_params() == fitted.get_params()
        np.testing.assert_array_equal(copy.predict_proba(TEXTS), fitted.predict_proba(TEXTS))


def test_scikit_learn(fitted):
    assert not hasattr(clone(fitted), "classes_")
    steps = make_pipeline(FunctionTransformer(np.char.upper), TextClassifier(validation=0))
    assert cross_val_score(steps, TEXTS, LABELS, cv=2, scoring="roc_auc_ovr").min() == 1
    search = GridSearchCV(TextClassifier(validation=0), {"epochs": [1, 2]}, cv=2).fit(TEXTS, LABELS)
    assert search.best_score_ == 1
    shifted = LABELS[:50] + LABELS[:9] + ["new"]
    expected = classification_report(shifted, fitted.predict(TEXTS), zero_division=0)
    assert str(fitted.report(TEXTS, shifted)) == expected


def test_it_needs_no_optional_package():
    program = """
import sys
sys.modules.update(dict.fromkeys(["sklearn", "scipy", "pyarrow", "pandas", "tokenizers"]))
from sampan.tasks import TextClassifier
print(TextClassifier().fit(["good", "bad"], [1, 0]).report(["good"], [1])["accuracy"])
"""
    assert subprocess.check_output([sys.executable, "-c", program]) == b"1.0\n"


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        (["a", None], [0, 1], "text 1 is None"),
        (pd.Series(["a", None]), [0, 1], "text 1 is (nan|None)"),
        ("ab", [0, 1], "the single str"),
        (["a"], [0, 1], "1 texts, but 2 labels"),
        ([], [], "too few classes"),
        (["a", "b"], ["x", "x"], "too few classes"),
        (["a", "b"], np.array([0, 0.5]), "label 1 is .*0.5"),
        (["a", "b", "c"], pa.array(["x", "y", None]), "label 2 is None"),
    ],
)
def test_bad_input_is_named(texts, labels, message):
    with pytest.raises(sampan.Error, match=message):
        TextClassifier().fit(texts, labels)


def test_empty_texts_teach_only_the_shares():
    model = TextClassifier().fit([""] * 20, [0, 1, 1, 1] * 5)
    assert model.predict(["", "a"]).tolist() == [1, 1]
