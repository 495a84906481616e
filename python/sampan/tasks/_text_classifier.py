"""`TextClassifier`."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sampan import pretrained
from sampan._base.checks import integer, real, wrong_type
from sampan._base.files import Path
from sampan._errors import ArgumentValueError, DataError
from sampan._formats import model_file
from sampan._model import Model
from sampan.pretrained import Encoder
from sampan.tasks._estimator import Estimator, NotFittedError
from sampan.tasks._fine_tuning import fine_tune
from sampan.tasks._labels import Targets, probabilities, read_labels

_WHO = "TextClassifier"


class _Fit(NamedTuple):
    encoder: Encoder
    classes: list[Any]
    multi_label: bool


class TextClassifier(Estimator):
    """Classifies texts by fine-tuning a pretrained encoder.

    Args:
        encoder: What `pretrained.load` takes, or an `Encoder`, which `fit` leaves unchanged.
        class_weight: 'balanced', or a dict from class to the weight of its samples in the loss.
        epochs: By default 3, with more for a small set and fewer for a very large one.
        batch_size: By default 32, or 16 for fewer than 2,000 texts.
        validation: The fraction of the texts that is held out, to stop early and to choose the best
            epoch's weights. With 0, all texts are trained on for exactly `epochs`.
        seed: Decides the held-out texts, the order of the others, the new weights and dropout.
    """

    __module__ = "sampan.tasks"
    _estimator_type = "classifier"

    def __init__(
        self,
        encoder: Path | Encoder | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        validation: float = 0.1,
        seed: int = 1,
    ) -> None:
        self.encoder, self.class_weight = encoder, class_weight
        self.epochs, self.batch_size = epochs, batch_size
        self.validation, self.seed = validation, seed
        self._fit: _Fit | None = None

    def fit(self, texts: Iterable[str], labels: Iterable[Any]) -> "TextClassifier":
        """Train from the pretrained weights, and return self.

        Labels are strings or integers. With a list of them for each text, the task is multi-label.
        """
        if self.encoder is None:
            raise ArgumentValueError(
                f"{_WHO} needs an encoder, such as encoder='sentence-transformers/all-MiniLM-L6-v2'"
            )
        if not isinstance(self.encoder, Encoder | str | os.PathLike):
            raise wrong_type(_WHO, "encoder", self.encoder, "a name, a path or an Encoder")
        epochs, batch_size = (
            None if value is None else integer(_WHO, name, value, 1)
            for name, value in (("epochs", self.epochs), ("batch_size", self.batch_size))
        )
        accepted = "at least 0 and below 1"
        validation = real(_WHO, "validation", self.validation, accepted, lambda x: 0 <= x < 1)
        seed = integer(_WHO, "seed", self.seed, 0, 2**64 - 1)
        targets = Targets(_WHO, labels, self.class_weight)
        given = self.encoder
        encoder = given if isinstance(given, Encoder) else pretrained.load(given)
        ids = encoder.tokenize(texts)
        _need_equal_counts(len(ids), len(targets))
        tuned = fine_tune(encoder, ids, targets, epochs, batch_size, validation, seed)
        self._fit = _Fit(tuned, targets.classes, targets.multi_label)
        return self

    @property
    def classes_(self) -> NDArray[Any]:
        """The classes in sorted order, which is that of the columns of `predict_proba`."""
        classes = self._fitted().classes
        array = np.array(classes)  # of floats, if only some of the integers fit in int64
        return np.array(classes, object) if array.dtype.kind == "f" else array

    @property
    def model_(self) -> Model:
        """The network from token ids to logits. Its metadata holds the tokenizer and classes."""
        fit, params = self._fitted(), self.get_params()
        is_named = isinstance(self.encoder, str | os.PathLike)
        params["encoder"] = os.fspath(params["encoder"]) if is_named else None
        if isinstance(self.class_weight, Mapping):  # JSON would make strings of integer keys
            params["class_weight"] = list(map(list, self.class_weight.items()))
        model = fit.encoder._model()
        model.metadata["task"] = {
            "type": _WHO,
            "params": params,
            "classes": list(fit.classes),
            "multi_label": fit.multi_label,
        }
        return model

    def predict_proba(self, texts: Iterable[str]) -> NDArray[np.float32]:
        """Return the probability of each of `classes_`, in a row for each text."""
        fit = self._fitted()
        logits = fit.encoder._rows("predict", "logits", texts, pairs=False)
        return probabilities(logits, fit.multi_label)

    def predict(self, texts: Iterable[str]) -> Any:
        """Return an array of the likeliest classes.

        After multi-label training, return for each text a list of those above one half.
        """
        found, classes = self.predict_proba(texts), self.classes_
        if self._fitted().multi_label:
            return [classes[row].tolist() for row in found > 0.5]
        return classes[found.argmax(axis=1)]

    def score(self, texts: Iterable[str], labels: Iterable[Any]) -> float:
        """Return the accuracy. With lists of labels, a text counts if its whole set is right."""
        expected, are_lists = read_labels(_WHO, labels, training=False)
        if not expected:
            raise DataError(f"{_WHO}: there are no labels to score")
        if are_lists != self._fitted().multi_label:
            kind = "one label" if are_lists else "a list of labels"
            raise DataError(f"{_WHO}: it was trained on {kind} for each text, and needs the same")
        known = _kind_of(self._fitted().classes[0])
        if (given := next((_kind_of(row[0]) for row in expected if row), known)) != known:
            raise DataError(f"{_WHO}: it was trained on {known}, but the labels are {given}")
        predicted = self.predict(texts)
        _need_equal_counts(len(predicted), len(expected))
        rows = predicted if are_lists else predicted[:, None].tolist()
        return sum(set(a) == set(b) for a, b in zip(rows, expected, strict=True)) / len(rows)

    def save(self, path: Path) -> None:
        """Write one model file, which `tasks.load` reads with no network."""
        self.model_.save(path)

    def __sklearn_is_fitted__(self) -> bool:
        return self._fit is not None

    def __sklearn_tags__(self) -> Any:
        from sklearn import utils  # only scikit-learn calls this

        return utils.Tags(
            estimator_type="classifier",
            target_tags=utils.TargetTags(required=True),
            classifier_tags=utils.ClassifierTags(multi_label=True),
            input_tags=utils.InputTags(one_d_array=True, two_d_array=False, string=True),
        )

    @classmethod
    def _from_model(cls, model: Model, title: str) -> "TextClassifier":
        encoder = Encoder._from_model(model, title)
        with model_file.interpreting(title):
            task = model.metadata["task"]
            classifier = cls(**task["params"])
            if isinstance(weights := task["params"]["class_weight"], list):
                classifier.class_weight = dict(weights)
            classifier._fit = _Fit(encoder, list(task["classes"]), bool(task["multi_label"]))
        return classifier

    def _fitted(self) -> _Fit:
        if self._fit is None:
            raise NotFittedError(f"this {_WHO} is not fitted yet; call fit first")
        return self._fit


def _kind_of(label: object) -> str:
    return "strings" if isinstance(label, str) else "integers"


def _need_equal_counts(texts: int, labels: int) -> None:
    if texts != labels:
        raise DataError(f"{_WHO}: there are {texts} texts, but {labels} labels")
