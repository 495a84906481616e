"""Fine-tuning with tasks.TextClassifier."""

import pickle
import random

import numpy as np
import pyarrow as pa
import pytest

import sampan
from sampan._graph import names
from sampan._runtime import flags
from sampan.tasks import TextClassifier, _fine_tuning
from sampan.tasks._labels import Targets
from tiny_encoders import KINDS, Tiny

COLOURS = ["red", "blue", "rice"]
TEXTS = [f"{colour} {word}" for word in ("boat", "cafe", "river", "slow") for colour in COLOURS] * 4
LABELS = [text.split()[0] for text in TEXTS]


@pytest.fixture(autouse=True)
def _a_rate_for_random_weights(monkeypatch):
    monkeypatch.setattr(_fine_tuning, "LEARNING_RATE", 5e-3)


@pytest.fixture
def updates(monkeypatch):
    """The numbers of the updates that are made."""
    seen, schedule = [], _fine_tuning.learning_rate
    monkeypatch.setattr(
        _fine_tuning, "learning_rate", lambda n, total: seen.append(n) or schedule(n, total)
    )
    return seen


@pytest.mark.parametrize("kind", KINDS)
def test_it_learns(tmp_path, kind):
    model = TextClassifier(Tiny(tmp_path, kind).folder, epochs=40, validation=0)
    assert model.fit(TEXTS, LABELS) is model
    assert model.classes_.tolist() == sorted(COLOURS)
    assert model.predict(TEXTS).tolist() == LABELS
    assert model.score(TEXTS[:4], ["red", "blue", "rice", "unseen"]) == 0.75
    np.testing.assert_allclose(model.predict_proba(TEXTS).sum(1), 1, rtol=1e-5)
    assert model.predict([]).shape == (0,)


def test_lists_of_labels_make_it_multi_label(tiny):
    labels = [[1] * ("red" in text) + [7] * ("boat" in text) for text in TEXTS]
    model = TextClassifier(tiny.folder, "balanced", 60, validation=0)
    model.fit(iter(TEXTS), pa.array(labels))
    assert model.predict(TEXTS) == labels
    assert model.score(TEXTS[:2], [[7, 1], [1]]) == 0.5
    with pytest.raises(sampan.DataError, match="trained on a list of labels"):
        model.score(TEXTS[:1], [1])


@pytest.mark.parametrize("head", [None, "sequence", "token"])
def test_every_weight_is_trained_and_the_encoder_is_not(tmp_path, head):
    encoder = sampan.pretrained.load(Tiny(tmp_path, head=head).folder)
    before = encoder.embed(TEXTS)
    tuned = TextClassifier(encoder, epochs=1).fit(TEXTS, LABELS).model_
    np.testing.assert_array_equal(encoder.embed(TEXTS), before)
    original = Tiny(tmp_path, head=head).tensors
    for name in (name for name in original if "classifier" not in name):
        value = tuned._value(f"encoder.{name}")
        value = value if "embeddings" in name else value.T
        assert 0 < np.abs(value.ravel() - original[name].ravel()).max() < 0.05, name


@pytest.mark.parametrize(
    ("class_weight", "expected"), [(None, 0.25), ("balanced", 0.5), ({1: 9}, 0.75)]
)
def test_class_weights_move_the_probabilities(tiny, class_weight, expected):
    model = TextClassifier(tiny.folder, class_weight, epochs=80, batch_size=32, validation=0)
    model.fit(["boat"] * 32, np.array([0, 0, 0, 1] * 8))
    assert model.predict_proba(["boat"])[0, 1] == pytest.approx(expected, abs=0.06)


def test_without_validation_all_rows_train_for_all_epochs(tiny, updates):
    TextClassifier(tiny.folder, epochs=5, batch_size=47, validation=0).fit(TEXTS, LABELS)
    assert updates == list(range(10))


@pytest.mark.parametrize(("third", "kept"), [(0.7, 1), (0.8, 2)])
def test_it_stops_early_on_the_best_weights(tiny, updates, monkeypatch, third, kept):
    """On 12 rows, 0.9 is within two standard errors of 0.8, but not of 0.7."""
    qualities, seen = iter([(0.5, -2), (0.9, -1), (third, -0.5), *[(0.7, -3)] * 9]), []

    def quality(_, rows, logits_of):
        seen.append((rows, logits_of(rows)))
        return next(qualities)

    monkeypatch.setattr(Targets, "quality", quality)
    model = TextClassifier(tiny.folder, epochs=9, batch_size=36, validation=0.25).fit(TEXTS, LABELS)
    assert len(updates) == 3 + _fine_tuning.PATIENCE
    rows, logits = seen[kept]
    assert sorted(LABELS[row] for row in rows) == sorted(COLOURS * 4)
    ids = sampan.pretrained.load(tiny.folder).tokenize(TEXTS)[rows]
    np.testing.assert_array_equal(model.model_.predict({"ids": ids}), logits)


def test_quality_is_accuracy_and_then_cost():
    logits = np.log([[0.8, 0.2], [0.6, 0.4]])
    found = Targets("", ["a", "b"], None).quality(np.arange(2), logits.__getitem__)
    assert found == pytest.approx((0.5, np.log([0.8, 0.4]).mean()))


def test_quality_counts_each_class_of_a_set():
    targets, odds = Targets("", [["a", "b"], []], None), np.array([[3, 1 / 4], [1 / 9, 1 / 3]])
    expected = (0.75, np.log([0.75, 0.2, 0.9, 0.75]).mean())
    assert targets.quality(np.arange(2), np.log(odds).__getitem__) == pytest.approx(expected)


def test_a_rare_class_stays_in_training():
    targets = Targets("", [0] * 9 + [1], None)
    rows, held = targets.split(0.9, np.random.default_rng(0))
    assert (len(rows), len(held), rows[-1]) == (2, 8, 9)


def test_the_rate_rises_and_falls():
    rates = np.array([_fine_tuning.learning_rate(n, 20) for n in range(20)]) / 5e-3
    np.testing.assert_allclose(rates, [0.5, 1, *np.arange(18, 0, -1) / 19])


def test_the_seed_decides_and_nothing_global_changes(tiny):
    def fitted(seed):
        return TextClassifier(tiny.folder, epochs=2, seed=seed).fit(TEXTS, LABELS)

    first = fitted(3).predict_proba(TEXTS)
    sampan.init(seed=99)
    states = random.getstate(), np.random.get_state()[1].tolist()
    np.testing.assert_array_equal(fitted(3).predict_proba(TEXTS), first)
    assert not np.array_equal(fitted(4).predict_proba(TEXTS), first)
    assert (flags.seed(), flags.next_inference()) == (99, 0)
    assert (random.getstate(), np.random.get_state()[1].tolist()) == states
    assert (names.namespace().counters, names.namespace().chosen) == ({}, {})


def test_saving_and_pickling(tiny, tmp_path):
    labels = [len(label) for label in LABELS]
    model = TextClassifier(str(tiny.folder), {3: 2.0}, epochs=1).fit(TEXTS, labels)
    model.save(tmp_path / "file")
    (tiny.folder / "config.json").unlink()
    for copy in (sampan.tasks.load(tmp_path / "file"), pickle.loads(pickle.dumps(model))):
        assert (copy.get_params(), copy.classes_.tolist()) == (model.get_params(), [3, 4])
        np.testing.assert_array_equal(copy.predict_proba(TEXTS), model.predict_proba(TEXTS))
    encoder = sampan.pretrained.load(tmp_path / "file", "int8")
    assert (encoder.labels, encoder.score(TEXTS).shape) == (["3", "4"], (len(TEXTS), 2))
    with pytest.raises(sampan.ModelError, match="trained on single texts"):
        encoder.score([("a", "b")])
    encoder.save(tmp_path / "file")
    with pytest.raises(sampan.FormatError, match="no task's"):
        sampan.tasks.load(tmp_path / "file")


def test_labels_that_could_never_be_right_are_not_scored(tiny):
    model = TextClassifier(tiny.folder, epochs=1).fit(["a", "b"], [0, 1])
    with pytest.raises(sampan.DataError, match="trained on integers, but the labels are strings"):
        model.score(["a", "b"], ["0", "1"])
    model.fit(["a", "b"], [[0], [0, 1]])
    assert model.score(["a"], [[0, 1]]) in (0, 1)
    with pytest.raises(sampan.DataError, match="a 0 or 1 for each class"):
        model.score(["a", "b"], [[1, 0], [1, 1]])


def test_large_integers_stay_exact(tiny):
    labels = [1, 2**63 + 1]  # NumPy would make floats of these
    model = TextClassifier(tiny.folder, epochs=1).fit(["a", "b"], labels)
    assert model.classes_.tolist() == labels
    assert model.score(["a", "a"], labels) == 0.5


def test_settings():
    model = TextClassifier("name", epochs=2)
    assert repr(model.set_params(seed=5)) == "TextClassifier(encoder='name', epochs=2, seed=5)"
    assert TextClassifier(**model.get_params()).get_params() == model.get_params()
    with pytest.raises(ValueError, match="no parameter 'rate'"):
        model.set_params(rate=1)
    assert not hasattr(model, "classes_")
    with pytest.raises(sampan.Error, match="call fit first"):
        model.predict(["a"])


@pytest.mark.parametrize(
    ("settings", "labels", "message"),
    [
        ({"encoder": 3}, [0, 1], "encoder is a int"),
        ({"epochs": 0}, [0, 1], "epochs is 0"),
        ({"batch_size": 2.5}, [0, 1], "batch_size is 2.5"),
        ({"validation": 1}, [0, 1], "validation is 1"),
        ({"seed": None}, [0, 1], "seed is None"),
        ({"class_weight": "even"}, [0, 1], "class_weight is 'even'"),
        ({"class_weight": {2: 1}}, [0, 1], "class_weight names 2"),
        ({"class_weight": {1: -1}}, [0, 1], "weight of 1 is -1"),
        ({}, [0, 1, 1], "2 texts, but 3 labels"),
        ({}, [1, 1], "too few classes"),
        ({}, [0, None], "label 1 is None"),
        ({}, [0, float("nan")], "label 1 is nan"),
        ({}, [0, "a"], "of one kind"),
        ({}, [[0], 1], "of one kind"),
        ({}, np.eye(2, dtype=int), "labels is a matrix"),
        ({}, [[1, 0], [0, 1]], "a 0 or 1 for each class"),
        ({}, [[True, False, True], [False, False, True]], "a 0 or 1 for each class"),
        ({"class_weight": {0: 0, 1: 0}}, [0, 1], "every class the weight 0"),
    ],
)
def test_bad_input_is_named(tiny, settings, labels, message):
    with pytest.raises(sampan.Error, match=message):
        TextClassifier(**{"encoder": tiny.folder} | settings).fit(["a", "b"], labels)
