"""A classifier's labels: one for each sample, or a set for each."""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan import data_type, layer, op
from sampan._base.checks import real, show
from sampan._errors import ArgumentValueError, DataError
from sampan._feed.columns import items_of
from sampan._feed.ragged import Ragged
from sampan.layer import Layer

Label = str | int
Rows = NDArray[np.int64]


def _is_list(item: object) -> bool:
    """A row of a column of lists is an array in pandas, and a series in Polars."""
    return isinstance(item, list | tuple | set | frozenset) or len(getattr(item, "shape", ())) == 1


def _are_indicators(rows: list[list[Label]], training: bool) -> bool:
    """Rows of 0 and 1 would pass for sets of the classes 0 and 1.

    A few samples to score may all have both of these classes, but not all those to train on.
    """
    widths = set(map(len, rows))
    if len(widths) != 1 or min(widths) < 2 or not all({0, 1}.issuperset(row) for row in rows):
        return False
    return training or any(len(set(row)) < len(row) for row in rows)


def read_labels(who: str, labels: Iterable[Any], training: bool) -> tuple[list[list[Label]], bool]:
    """Return the labels of each sample, and whether they were given as lists."""
    if getattr(labels, "ndim", 1) == 2:
        raise DataError(
            f"{who}: labels is a matrix, but must have a label, or a list of labels, for each text"
        )
    items = list(items_of(who, "labels", labels))
    are_lists = bool(items) and _is_list(items[0])
    kinds: set[bool] = set()
    rows = []
    for number, item in enumerate(items):
        row = list(item) if _is_list(item) else [item]
        row = [label.item() if isinstance(label, np.generic) else label for label in row]
        if not all(isinstance(label, str | numbers.Integral) for label in row):
            raise DataError(
                f"{who}: label {number} is {show(item)}, but must be a string or an integer, or a "
                "list of them"
            )
        kinds.update(isinstance(label, str) for label in row)
        if len(kinds) > 1 or _is_list(item) != are_lists:
            raise DataError(
                f"{who}: label {number} is {show(item)}, but all labels must be of one kind: "
                "strings, integers, or lists of either"
            )
        rows.append(row)
    if _are_indicators(rows, training):
        raise DataError(
            f"{who}: the labels have a 0 or 1 for each class, but must list the classes that each "
            "text has, such as [0, 2] for [1, 0, 1]"
        )
    return rows, are_lists


def probabilities(logits: NDArray[Any], multi_label: bool) -> NDArray[Any]:
    """Return the sigmoid of each logit, or the softmax of each row."""
    totals = np.logaddexp(0, logits) if multi_label else np.logaddexp.reduce(logits, 1)[:, None]
    result: NDArray[Any] = np.exp(logits - totals)
    return result


class Targets:
    """The labels to train on, as a weight for each log-probability that the network gives.

    With one label for each sample there is a log-probability for each class. With sets of labels
    there are two, for the class's absence and its presence.
    """

    def __init__(self, who: str, labels: Iterable[Any], class_weight: object) -> None:
        rows, self.multi_label = read_labels(who, labels, training=True)
        self.classes: list[Any] = sorted({label for row in rows for label in row})
        if len(self.classes) < (1 if self.multi_label else 2):
            raise DataError(f"{who}: there are too few classes to tell apart: {self.classes}")
        numbers = {label: number for number, label in enumerate(self.classes)}
        self._ids = Ragged.from_lists([sorted({numbers[label] for label in row}) for row in rows])
        self._weights = self._class_weights(who, class_weight)
        if not self._weights.any():
            raise ArgumentValueError(f"{who}: class_weight gives every class the weight 0")

    def __len__(self) -> int:
        return len(self._ids)

    def cost(self, logits: Layer) -> Layer:
        """Return the cross-entropy against the data layer `targets`."""
        if self.multi_label:
            logits = op.stack([logits * 0, logits], axis=-1)
        targets = layer.data("targets", data_type.dense_vector(logits.size))
        return layer.sum_cost(op.log_softmax(logits).reshape(-1, logits.size) * targets * -1)

    def column(self, rows: Rows) -> NDArray[np.float32]:
        """Return the `targets` of a batch, scaled so that its cost is a mean."""
        present = self._present(rows)
        weights = present * self._weights
        if self.multi_label:
            weights = np.stack([~present, weights], axis=-1) / len(self.classes)
        return np.asarray(weights.reshape(len(rows), -1) / len(rows), np.float32)

    def quality(self, rows: Rows, logits: NDArray[Any]) -> tuple[float, float]:
        """Return the weighted accuracy and the negated cost: both are higher for a better model."""
        if self.multi_label:
            logits = np.stack([np.zeros_like(logits), logits], axis=-1)
        weights = self.column(rows).reshape(logits.shape)
        chosen = np.take_along_axis(weights, logits.argmax(axis=-1)[..., None], axis=-1)
        logs = logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)
        return float(chosen.sum(dtype=float)), float((weights * logs).sum(dtype=float))

    def split(self, fraction: float, random: np.random.Generator) -> tuple[Rows, Rows]:
        """Return the rows to train on, and those held out, with the classes in proportion.

        One sample of each class always stays for training.
        """
        order = random.permutation(len(self))
        shuffled = self._ids[order]
        owners = np.repeat(order, shuffled.lengths)
        kept = owners[np.unique(shuffled.values, return_index=True)[1]]
        if not self.multi_label:
            order = order[np.argsort(shuffled.values, kind="stable")]
        spare = order[~np.isin(order, kept)]
        count = min(round(fraction * len(self)), len(spare))
        held = spare[((np.arange(count) + 0.5) * len(spare) / max(count, 1)).astype(np.int64)]
        return np.setdiff1d(np.arange(len(self)), held), np.sort(held)

    def _present(self, rows: Rows) -> NDArray[np.bool_]:
        ids = self._ids[rows]
        present = np.zeros((len(rows), len(self.classes)), bool)
        present[np.repeat(np.arange(len(rows)), ids.lengths), ids.values] = True
        return present

    def _class_weights(self, who: str, given: object) -> NDArray[Any]:
        if given is None:
            return np.ones(len(self.classes))
        if isinstance(given, Mapping):
            for label in given.keys() - set(self.classes):
                raise ArgumentValueError(
                    f"{who}: class_weight names {label!r}, but the classes are {show(self.classes)}"
                )
            accepted = "a number of at least 0"
            return np.array(
                [
                    real(who, f"the weight of {c!r}", given.get(c, 1), accepted, lambda x: x >= 0)
                    for c in self.classes
                ]
            )
        if not isinstance(given, str) or given != "balanced":
            raise ArgumentValueError(
                f"{who}: class_weight is {show(given)}, but must be None, 'balanced' or a dict "
                "from class to weight"
            )
        counts = np.bincount(self._ids.values)
        others = np.maximum(len(self) - counts, 1) if self.multi_label else counts.mean()
        weights: NDArray[Any] = others / counts
        return weights
