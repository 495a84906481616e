"""What the classifiers of texts and of tables share, given their logits."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan._errors import DataError
from sampan.tasks._estimator import Estimator, Record
from sampan.tasks._labels import probabilities, read_labels, rows_at_once
from sampan.tasks._report import Report


class Classifier(Estimator):
    """A subclass defines `_logits`, and its `_fit` has `classes` and `multi_label`."""

    _estimator_type = "classifier"
    _samples = "samples"  # in messages
    class_weight: str | Mapping[Any, float] | None

    @property
    def classes_(self) -> NDArray[Any]:
        """The classes in sorted order, which is that of the columns of `predict_proba`."""
        classes = self._fitted().classes
        array = np.array(classes)  # of floats, if only some of the integers fit in int64
        return array if array.tolist() == classes and array.dtype.kind != "f" else _objects(classes)

    def predict_proba(self, inputs: Any) -> NDArray[np.float32]:
        """Return the probability of each of `classes_`, in a row for each input."""
        return np.concatenate(list(self._probabilities(inputs)))

    def predict(self, inputs: Any) -> Any:
        """Return an array of the likeliest classes.

        After multi-label training, return for each input a list of those above one half.
        """
        blocks, classes = self._probabilities(inputs), self.classes_
        if self._fitted().multi_label:
            return [classes[row].tolist() for found in blocks for row in found > 0.5]
        return classes[np.concatenate([found.argmax(axis=1) for found in blocks])]

    def score(self, inputs: Any, labels: Iterable[Any]) -> float:
        """Return the accuracy. With lists of labels, an input counts if its whole set is right."""
        expected, predicted = self._compared(inputs, labels)
        right = sum(set(a) == set(b) for a, b in zip(expected, predicted, strict=True))
        return right / len(expected)

    def report(self, inputs: Any, labels: Iterable[Any]) -> Report:
        """Return the precision, recall and F1 of each class."""
        expected, predicted = self._compared(inputs, labels)
        if self._fitted().multi_label:
            return Report.of_label_sets(expected, predicted)
        return Report.of_classes((row[0] for row in expected), (row[0] for row in predicted))

    def _logits(self, inputs: Any, most_rows: int) -> Iterator[NDArray[Any]]:
        """Yield a row for each input, in blocks."""
        raise NotImplementedError

    def _probabilities(self, inputs: Any) -> Iterator[NDArray[Any]]:
        """Yield at least one block. Those of all inputs and all classes may not fit in memory."""
        fit = self._fitted()
        yield np.zeros((0, len(fit.classes)), np.float32)
        for logits in self._logits(inputs, rows_at_once(len(fit.classes))):
            yield probabilities(logits, fit.multi_label)

    def _ranked(self, inputs: Any, top: int | None) -> list[Record]:
        """Return `label` and `score`, which are lists after multi-label training, and `top`."""
        classes, blocks = _objects(self._fitted().classes), self._probabilities(inputs)
        return [one for found in blocks if len(found) for one in self._best(found, classes, top)]

    def _best(self, found: NDArray[Any], classes: NDArray[Any], top: int | None) -> list[Record]:
        fit = self._fitted()
        order = np.argsort(-found, axis=1, kind="stable")
        chosen = (found > 0.5).sum(axis=1) if fit.multi_label else np.ones(len(found), int)
        order = order[:, : max(chosen.max(initial=0), min(top or 0, len(fit.classes)))]
        scores = np.take_along_axis(found, order, axis=1).tolist()
        records = []
        for labels, row, count in zip(
            classes[order].tolist(), scores, chosen.tolist(), strict=True
        ):
            part = slice(count) if fit.multi_label else 0
            record = {"label": labels[part], "score": row[part]}
            if top is not None:
                best = zip(labels[:top], row, strict=False)
                record["top"] = [{"label": label, "score": score} for label, score in best]
            records.append(record)
        return records

    def _compared(self, inputs: Any, labels: Iterable[Any]) -> tuple[list[Any], list[Any]]:
        """Return the expected and the predicted labels, as a list for each input."""
        fit = self._fitted()
        expected, are_lists = read_labels(self._who, labels, training=False)
        if not expected:
            raise DataError(f"{self._who}: there are no labels to score")
        if are_lists != fit.multi_label:
            kind = "one label" if are_lists else "a list of labels"
            raise DataError(f"{self._who}: it was trained on {kind} each, and needs the same")
        known = _kind_of(fit.classes[0])
        if (given := next((_kind_of(row[0]) for row in expected if row), known)) != known:
            raise DataError(f"{self._who}: it was trained on {known}, but the labels are {given}")
        predicted = self.predict(inputs)
        self._need_equal_counts(len(predicted), len(expected))
        return expected, predicted if are_lists else predicted[:, None].tolist()

    def _need_equal_counts(self, inputs: int, labels: int) -> None:
        if inputs != labels:
            raise DataError(f"{self._who}: there are {inputs} {self._samples}, but {labels} labels")

    def _saved_params(self) -> Record:
        params = super()._saved_params()
        if isinstance(self.class_weight, Mapping):  # JSON would make strings of integer keys
            params["class_weight"] = list(map(list, self.class_weight.items()))
        return params

    @classmethod
    def _loaded_params(cls, saved: Record) -> Record:
        weights = saved["class_weight"]
        return saved | {"class_weight": dict(weights) if isinstance(weights, list) else weights}


def _objects(classes: list[Any]) -> NDArray[Any]:
    return np.array(classes, object)


def _kind_of(label: object) -> str:
    return "strings" if isinstance(label, str) else "integers"
