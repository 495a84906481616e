"""Too large a task is refused before it takes time or memory, and a large one runs in blocks."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

import sampan
from sampan import tasks
from sampan.tasks import _cells, _labels, _recommender, _table_file


def peak_bytes(function, *arguments):
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", [tasks.TextClassifier, tasks.TableClassifier])
def test_predicting_never_holds_every_class_of_every_row(kind, monkeypatch):
    classes, rows = 500, 4000
    texts = [f"w{n % classes}" for n in range(rows)]
    inputs = texts if kind is tasks.TextClassifier else [{"word": text} for text in texts]
    classifier = kind(epochs=1, validation=0).fit(inputs[:classes], range(classes))
    expected = classifier.predict_proba(inputs[:100]), classifier.predict_records(inputs[:100], 2)
    monkeypatch.setattr(_labels, "LOGITS_AT_ONCE", 30 * classes)
    assert np.array_equal(classifier.predict_proba(inputs[:100]), expected[0])
    assert classifier.predict_records(inputs[:100], 2) == expected[1]
    for method in classifier.predict, classifier.predict_records:
        assert peak_bytes(method, inputs) < 4 * rows * classes / 2


def test_held_out_texts_are_judged_in_blocks(monkeypatch):
    targets, rows = _labels.Targets("", list("abcabca"), None), np.arange(7)
    logits, asked = np.random.default_rng(0).normal(size=(7, 3)), []
    expected = targets.quality(rows, logits.__getitem__)
    monkeypatch.setattr(_labels, "LOGITS_AT_ONCE", 9)
    found = targets.quality(rows, lambda part: asked.append(len(part)) or logits[part])
    assert (found, asked) == (pytest.approx(expected), [3, 3, 1])


def test_texts_may_have_only_so_many_classes():
    with pytest.raises(sampan.DataError, match=r"10,001 classes, \[0, 1, .* at most 10,000"):
        tasks.TextClassifier().fit(["a"] * 10_001, range(10_001))


def test_a_tagger_may_have_only_so_many_types_of_spans():
    with pytest.raises(sampan.DataError, match=r"251 types of spans, .* at most 250"):
        tasks.Tagger().fit([["a"] * 251], [[f"B-{n}" for n in range(251)]])


def test_too_many_columns_are_refused_before_they_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(_cells, "MOST_COLUMNS", 3)
    monkeypatch.delattr(_cells, "table_of")
    monkeypatch.delattr(_table_file.TableFile, "_read")
    (tmp_path / "wide.csv").write_text("a,b,c,d,e,y\n1,2,3,4,5,6\n")
    for table, complaint in [
        ([{key: 1} for key in "abcdy"], "5 different keys, .* at most 3 columns"),
        ({key: [1] for key in "abcdy"}, "4 columns to learn from, but needs from 1 to 3"),
        (tmp_path / "wide.csv", "5 columns to learn from, but needs from 1 to 3"),
    ]:
        with pytest.raises(sampan.DataError, match=complaint):
            tasks.TableClassifier().fit(table, "y")


def test_each_table_of_a_stream_is_measured_once(monkeypatch):
    asked, table_of = [], _cells.table_of

    class Measured:
        def __len__(self):
            return 2

        @property
        def nbytes(self):
            return asked.append(1) or 16

    classifier, labels = tasks.TableClassifier(), tasks.TableClassifier._labels("")
    monkeypatch.setattr(_cells, "table_of", lambda *given: table_of(*given) and Measured())
    monkeypatch.setattr(_cells, "concatenated", lambda _, parts: parts)
    blocks = [({"x": pa.array([1, 2])}, [0, 1])] * 50
    assert classifier._survey(lambda: blocks, labels, np.random.default_rng(0))[1] == 100
    assert len(asked) == 50


def test_validating_a_heavy_user_takes_no_memory_for_each_pair_of_items():
    items = 8000
    recommender = tasks.Recommender(epochs=1, batch_size=256, validation=0.5)
    assert peak_bytes(recommender.fit, [0] * items, range(items)) < items * items / 4


def test_a_recommender_that_cannot_be_saved_says_so_before_it_trains(monkeypatch):
    monkeypatch.setattr(_recommender, "MOST_SAVED_BYTES", 200)
    with pytest.warns(UserWarning, match="a model file holds 200, so save will fail"):
        tasks.Recommender(epochs=1).fit(["u" * 200] * 2, [0, 1])
