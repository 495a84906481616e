"""The text classifier that needs no encoder: logistic regression, and with many texts an LSTM."""

import base64
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan import activation, data_type, layer, networks, op, optimizer, pooling
from sampan._feed.ragged import Ragged
from sampan._model import Model
from sampan.attr import Param
from sampan.layer import Layer
from sampan.tasks import _ensemble, _ngrams
from sampan.tasks._ensemble import Member, Schedule
from sampan.tasks._estimator import Record, Settings
from sampan.tasks._labels import Targets, probabilities
from sampan.tasks._samples import Columns, InMemory, Samples, joined

MOST_CHARACTERS_FOR_RUNS = 20_000_000  # so much text has most forms of most words
LONG_TEXT = 1000  # characters; longer texts say most things in more than one way
MOST_WEIGHTS = 1 << 25  # of the regression
MOST_WEIGHTS_FOR_SINGLES = 1 << 22  # with more, an n-gram must occur in two texts
LEAST_TEXTS_FOR_LSTM = 20_000
MOST_WORDS = 50_000  # in the LSTM's vocabulary
MOST_STEPS = 64  # the LSTM reads so many words of a text
MOST_TOKENS_FOR_LSTM = 20_000_000  # with more, it would take most of an hour
ACCURACY_WEIGHT = 3  # a point of accuracy is worth so many of macro F1


class Regression(Member):
    """Logistic regression on TF-IDF, in which an n-gram counts more if it sets the classes apart.

    That is the idea of Wang and Manning's NBSVM. `scales` has a factor for each id.
    """

    name = "n-grams"

    def __init__(self, keys: NDArray[Any], classes: int, scales: Any = None) -> None:
        self.keys, self._classes, self.scales = keys, classes, scales

    def outputs(self, size: int) -> Layer:
        ngrams = layer.data("ngrams", data_type.sparse_float_vector(len(self.keys) + 1))
        weights = Param("ngrams.weight", initial_std=0, sparse_update=True)
        bias = Param("ngrams.bias", initial_std=0, learning_rate=0.1)
        return layer.fc(ngrams, size, activation.Linear(), "regression", weights, bias)

    def optimizer(self, updates: int) -> optimizer.Optimizer:
        return optimizer.AdaGrad(
            epsilon=0.03, learning_rate_schedule=lambda n: 0.5 * (1 - n / updates)
        )

    def schedule(self, rows: int) -> Schedule:
        size, epochs = np.clip([rows // 100, 100_000 // rows], [16, 3], [256, 6]).tolist()
        return Schedule(size, epochs)

    def prepare(self, samples: Samples) -> None:
        texts = np.zeros(len(self.keys) + 1, np.float32)  # that have each n-gram
        counts = np.zeros((len(texts), self._classes), np.float32)
        for batch in samples.batches(4096):
            ngrams, labels = batch["ngrams"], batch["labels"]
            np.add.at(texts, ngrams.values[:, 0], np.float32(1))
            ngrams = ngrams[np.repeat(np.arange(len(labels)), labels.lengths)]
            cells = ngrams.values[:, 0] * self._classes + np.repeat(labels.values, ngrams.lengths)
            np.add.at(counts.reshape(-1), cells, np.float32(1))
        totals = counts.sum(axis=1)
        # How far the classes' shares of an n-gram are from their shares of all n-grams.
        counts -= np.outer(totals, counts.sum(axis=0) / max(totals.sum(), 1))
        contrast = np.sqrt(np.einsum("ij,ij->i", counts, counts)) / (totals + 2)
        contrast /= max(np.average(contrast, weights=texts + 1e-9), 1e-9)
        scales = (0.25 + contrast) * (1 + np.log((1 + len(samples)) / (1 + texts)))
        scales[1:][self.keys >> 30 == _ngrams.RUN] *= 0.5  # each word has several
        self.scales = np.where(texts > 0, scales, 0).astype(np.float16)

    def feed(self, batch: Columns) -> Columns:
        ngrams: Ragged = batch["ngrams"]
        entries = ngrams.values.astype(np.float32)
        values = (1 + np.log(entries[:, 1])) * self.scales[ngrams.values[:, 0]]
        rows = np.repeat(np.arange(len(ngrams)), ngrams.lengths)
        norms = np.sqrt(np.bincount(rows, values * values, len(ngrams)))
        entries[:, 1] = values / np.maximum(norms, 1e-9)[rows]
        return {"ngrams": Ragged(entries, ngrams.offsets)}


class Recurrent(Member):
    """A bidirectional LSTM, which learns from the order of the words."""

    name = "LSTM"

    def __init__(self, keys: NDArray[Any]) -> None:
        self.keys = keys

    def outputs(self, size: int) -> Layer:
        ids = layer.data("words", data_type.integer_value_sequence(len(self.keys) + 1))
        vectors = layer.embedding(ids, 96, "vectors", Param(sparse_update=True))
        states = networks.bidirectional_lstm(vectors, 96, "lstm", return_seq=True)
        summary = op.dropout(layer.pooling(states, pooling.Max()), 0.2)
        return layer.fc(summary, size, activation.Linear(), "lstm_logits")

    def optimizer(self, updates: int) -> optimizer.Optimizer:
        return optimizer.Adam(lazy=True, learning_rate_schedule=lambda n: 5e-3 * (1 - n / updates))

    def schedule(self, rows: int) -> Schedule:
        epochs = 2 if rows < 200_000 else 1
        return Schedule(128, epochs, refits=False)

    def feed(self, batch: Columns) -> Columns:
        return {"words": batch["words"]}


class TextEnsemble:
    """A trained model, and how texts become its inputs."""

    def __init__(self, regression: Regression, recurrent: Recurrent | None, model: Model) -> None:
        self._regression, self._recurrent, self.model = regression, recurrent, model
        self._with_runs = bool(np.any(regression.keys[-1:] >> 30 == _ngrams.RUN))

    @classmethod
    def fit(
        cls, texts: list[str], targets: Targets, settings: Settings, class_weight: object
    ) -> "TextEnsemble":
        """Choose the vocabularies, and train."""
        characters, size = sum(map(len, texts)), len(targets.classes)
        with_runs = characters <= min(MOST_CHARACTERS_FOR_RUNS, LONG_TEXT * len(texts))
        blocks = [_ngrams.encode(block, with_runs) for block in _ngrams.blocks(texts)]
        keys, counts = np.unique(
            np.concatenate([ngrams.values[:, 0] for _, ngrams in blocks]), return_counts=True
        )
        least = 1 if len(keys) * size <= MOST_WEIGHTS_FOR_SINGLES else 2
        regression = Regression(
            _commonest(keys, counts, least, MOST_WEIGHTS // max(size, 16)), size
        )
        recurrent = None
        steps = sum(np.minimum(words.lengths, MOST_STEPS).sum() for words, _ in blocks)
        if len(texts) >= LEAST_TEXTS_FOR_LSTM and steps <= MOST_TOKENS_FOR_LSTM:
            counts = counts * (keys >> 30 == _ngrams.WORD)
            recurrent = Recurrent(_commonest(keys, counts, 2, MOST_WORDS))
        columns = joined(_numbered(*blocks.pop(0), regression, recurrent) for _ in list(blocks))
        samples = InMemory(columns | {"labels": targets.ids})
        members = [regression] if recurrent is None else [regression, recurrent]
        splits = int(np.clip(2_000_000 // max(characters, 1), 1, _ensemble.MOST_SPLITS))
        shift = None if targets.multi_label else _shift_for(class_weight, targets)
        _, model = _ensemble.fit(members, samples, targets.loss, settings, splits, shift)
        return cls(regression, recurrent, model)

    def logits(self, texts: Iterable[str]) -> NDArray[Any]:
        """Return a row for each text."""
        results = []
        for block in _ngrams.blocks(texts):
            encoded = _ngrams.encode(block, self._with_runs)
            batch = _numbered(*encoded, self._regression, self._recurrent)
            results.append(self.model.predict(batch | self._regression.feed(batch)))
        return np.concatenate(results)

    def state(self) -> Record:
        """Return what `restore` needs beside the model."""
        return {
            "ngrams": _packed(self._regression.keys, "<u4"),
            "scales": _packed(self._regression.scales, "<f2"),
            "words": self._recurrent and _packed(self._recurrent.keys, "<u4"),
        }

    @classmethod
    def restore(cls, model: Model, state: Record) -> "TextEnsemble":
        """Undo `state`."""
        keys, scales = _unpacked(state["ngrams"], "<u4"), _unpacked(state["scales"], "<f2")
        regression = Regression(keys, len(state["classes"]), scales.reshape(len(keys) + 1))
        words = state["words"]
        return cls(regression, None if words is None else Recurrent(_unpacked(words, "<u4")), model)


def _shift_for(
    class_weight: object, targets: Targets
) -> Callable[[NDArray[Any]], NDArray[Any]] | None:
    """Return what finds the last change of the bias from the held-out logits."""
    if class_weight is None:
        return lambda logits: _towards_rare(logits, 0.5, ACCURACY_WEIGHT)
    if class_weight != "balanced":
        return None
    # Calibrated for equal classes, the model would flood a rare class with false positives.
    added = targets.loss.shifts[1]
    return lambda logits: _towards_rare(logits - added, 1, 0) - added


def _towards_rare(logits: NDArray[Any], most: float, accuracy_weight: float) -> NDArray[Any]:
    """Return the shift of calibrated logits with the best sum of macro F1 and weighted accuracy.

    The likeliest class is hardly ever a rare one. Choosing that a little sooner costs almost no
    accuracy. The figures are those that the probabilities expect, since few labels are noisy.
    At `most=1`, all classes may become equally likely.
    """
    found = probabilities(logits, multi_label=False)
    expected = found.sum(axis=0) + 1e-9

    def quality(shift: NDArray[Any]) -> float:
        chosen = (logits + shift).argmax(axis=1)
        right = np.bincount(chosen, found[np.arange(len(found)), chosen], len(expected))
        f1 = 2 * right / (expected + np.bincount(chosen, minlength=len(expected)))
        return float(f1.mean() + accuracy_weight * right.sum() / len(found))

    shifts = np.outer(np.linspace(0, most, 21), -np.log(expected / expected.max()))
    return np.array(max(shifts, key=quality))


def _commonest(keys: NDArray[Any], counts: NDArray[Any], least: int, most: int) -> NDArray[Any]:
    keys, counts = keys[counts >= least], counts[counts >= least]
    return np.sort(keys[np.argsort(-counts, kind="stable")[:most]])


def _numbered(
    words: Ragged, ngrams: Ragged, regression: Regression, recurrent: Recurrent | None
) -> Columns:
    """Put ids in the place of keys. Unknown n-grams are left out, and unknown words are 0."""
    ids = _ngrams.positions(regression.keys, ngrams.values[:, 0])
    entries = np.column_stack([ids, ngrams.values[:, 1].astype(np.int32)])
    columns = {"ngrams": _filtered(entries, ngrams, ids > 0)}
    if recurrent is not None:
        places = np.arange(len(words.values)) - np.repeat(words.offsets[0][:-1], words.lengths)
        ids = _ngrams.positions(recurrent.keys, words.values)
        columns["words"] = _filtered(ids, words, places < MOST_STEPS)
    return columns


def _filtered(values: NDArray[Any], like: Ragged, kept: NDArray[np.bool_]) -> Ragged:
    return Ragged(values[kept], [np.append(0, np.cumsum(kept))[like.offsets[0]]])


def _packed(values: NDArray[Any], kind: str) -> str:
    return base64.b64encode(values.astype(kind).tobytes()).decode()


def _unpacked(text: str, kind: str) -> NDArray[Any]:
    return np.frombuffer(base64.b64decode(text), kind)
