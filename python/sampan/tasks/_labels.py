"""A classifier's labels: one for each sample, or a set for each."""

import contextlib
import numbers
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan._base.checks import show
from sampan._errors import DataError, warn_once
from sampan._feed import arrow
from sampan._feed.columns import items_of
from sampan._feed.ragged import Ragged
from sampan.layer import Layer
from sampan.tasks._losses import CrossEntropy
from sampan.tasks._samples import Rows, held_out

Label = str | int

MOST_CLASSES = 10_000  # each step of training takes time for every class
LOGITS_AT_ONCE = 1 << 21


def _is_list(item: object) -> bool:
    """A row of a column of lists is an array in pandas, and a series in Polars."""
    return isinstance(item, list | tuple | set | frozenset) or len(getattr(item, "shape", ())) == 1


def _plain(label: Any) -> Any:
    """A column of integers often becomes one of floats, as in a matrix or beside a gap."""
    label = label.item() if isinstance(label, np.generic) else label
    return int(label) if isinstance(label, float) and label.is_integer() else label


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
            f"{who}: labels is a matrix, but must have a label, or a list of labels, "
            "for each sample"
        )
    items = list(items_of(who, "labels", labels))
    has_lists = bool(items) and _is_list(items[0])
    kinds: set[bool] = set()
    rows = []
    for number, item in enumerate(items):
        row = list(item) if _is_list(item) else [item]
        row = list(map(_plain, row))
        if not all(isinstance(label, str | numbers.Integral) for label in row):
            raise DataError(
                f"{who}: label {number} is {show(item)}, but must be a string or an integer, or a "
                "list of them"
            )
        kinds.update(isinstance(label, str) for label in row)
        if len(kinds) > 1 or _is_list(item) != has_lists:
            raise DataError(
                f"{who}: label {number} is {show(item)}, but all labels must be of one kind: "
                "strings, integers, or lists of either"
            )
        rows.append(row)
    if _are_indicators(rows, training):
        raise DataError(
            f"{who}: the labels have a 0 or 1 for each class, but must list the classes that each "
            "sample has, such as [0, 2] for [1, 0, 1]"
        )
    return rows, has_lists


def probabilities(logits: NDArray[Any], multi_label: bool) -> NDArray[Any]:
    """Return the sigmoid of each logit, or the softmax of each row."""
    shifts = np.logaddexp(0, logits) if multi_label else logits.max(axis=1, keepdims=True)
    result: NDArray[Any] = np.exp(logits - shifts)
    if not multi_label:
        result /= result.sum(axis=1, keepdims=True)
    return result


def rows_at_once(classes: int) -> int:
    """Return how many samples to predict together."""
    return max(LOGITS_AT_ONCE // classes, 1)


def encode(who: str, labels: Iterable[Any]) -> tuple[list[Any], Ragged, bool]:
    """Return the sorted classes, each sample's class ids, and whether lists were given."""
    if (few := _distinct(labels)) is not None:
        with contextlib.suppress(DataError):  # the message must name the sample
            classes, ids, _ = encode(who, few[0])
            return classes, ids[few[1]], False
    rows, has_lists = read_labels(who, labels, training=True)
    classes = sorted({label for row in rows for label in row})
    numbers = {label: number for number, label in enumerate(classes)}
    ids = Ragged.from_lists([sorted({numbers[label] for label in row}) for row in rows])
    return classes, ids, has_lists


def are_lists(texts: Collection[str], separator: str) -> bool:
    """Tell whether distinct texts such as "a|b" list items that also occur in other company."""
    split = [{part.strip() for part in text.split(separator)} for text in texts]
    counts = Counter(part for parts in split for part in parts)
    joint = {part for parts in split if len(parts) > 1 for part in parts}
    shared = sum(counts[part] > 1 for part in joint)
    alone = any(len(parts) == 1 and parts <= joint for parts in split)
    return 2 * shared >= len(joint) > 0 and (alone or len(counts) < len(split))


def warn_of_lists(who: str, classes: list[Any]) -> None:
    """Say so if the classes look like sets of labels."""
    if are_lists(texts := [label for label in classes if isinstance(label, str)], "|"):
        warn_once(
            f"{who}: {show(next(text for text in texts if '|' in text))} counts as one class. If "
            "it is several labels, give a list of labels for each sample"
        )


def _distinct(labels: Any) -> tuple[list[Any], NDArray[Any]] | None:
    """Return the distinct labels of a typed column, and each sample's position among them."""
    if arrow.is_array(labels) and not labels.type.num_fields:
        return arrow.distinct(labels)
    if getattr(labels, "ndim", 0) == 1 and (array := np.asarray(labels)).dtype.kind in "biufU":
        values, positions = np.unique(array, return_inverse=True)
        return values.tolist(), positions
    return None


class Targets:
    """The labels to train on, and their loss."""

    def __init__(self, who: str, labels: Iterable[Any], class_weight: object) -> None:
        self.classes, self.ids, self.multi_label = encode(who, labels)
        if len(self.classes) > MOST_CLASSES:
            raise DataError(
                f"{who}: the labels have {len(self.classes):,} classes, {show(self.classes)}, but "
                f"may have at most {MOST_CLASSES:,}"
            )
        if not self.multi_label:
            warn_of_lists(who, self.classes)
        counts = np.bincount(self.ids.values, minlength=len(self.classes))
        self.loss = CrossEntropy(
            who, self.classes, self.multi_label, counts, len(self), class_weight
        )

    def __len__(self) -> int:
        return len(self.ids)

    def cost(self, logits: Layer) -> Layer:
        """Return the cross-entropy against the data layer `targets`."""
        return self.loss.cost(logits)

    def column(self, rows: Rows) -> NDArray[np.float32]:
        """Return the `targets` of a batch, scaled so that its cost is a mean."""
        terms = len(rows) * (len(self.classes) if self.multi_label else 1)
        return self.loss.column(self.ids[rows]) / np.float32(terms)

    def quality(self, rows: Rows, logits_of: Callable[[Rows], NDArray[Any]]) -> tuple[float, float]:
        """Return the weighted accuracy and the negated cost: both are higher for a better model."""
        size = rows_at_once(len(self.classes))
        parts = np.split(rows, range(size, len(rows), size))
        found = [self._quality(part, logits_of(part)) for part in parts]
        accuracy, cost = np.dot([len(part) / len(rows) for part in parts], found).tolist()
        return accuracy, cost

    def _quality(self, rows: Rows, logits: NDArray[Any]) -> tuple[float, float]:
        if self.multi_label:
            logits = np.stack([np.zeros_like(logits), logits], axis=-1)
        weights = self.column(rows).reshape(logits.shape)
        chosen = np.take_along_axis(weights, logits.argmax(axis=-1)[..., None], axis=-1)
        logs = logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)
        return float(chosen.sum(dtype=float)), float((weights * logs).sum(dtype=float))

    def split(self, fraction: float, random: np.random.Generator) -> tuple[Rows, Rows]:
        """Return the rows to train on, and those held out."""
        return held_out(self.ids, fraction, random)
