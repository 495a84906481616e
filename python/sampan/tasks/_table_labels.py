"""What the labels of a table amount to, found a block of rows at a time."""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan._base.checks import show
from sampan._errors import DataError
from sampan._feed.ragged import Ragged
from sampan.tasks import _cells, _labels
from sampan.tasks._labels import MOST_CLASSES
from sampan.tasks._losses import CrossEntropy, SquaredError


@dataclasses.dataclass
class Classes:
    """The sorted classes, and how many of the `total` rows have each."""

    who: str
    classes: list[Any] = dataclasses.field(default_factory=list)
    counts: list[int] = dataclasses.field(default_factory=list)
    multi_label: bool = False
    total: int = 0

    def add(self, labels: Any) -> int:
        """Count more rows, and return their number."""
        classes, ids, has_lists = self._encoded(labels)
        counts = dict(zip(self.classes, self.counts, strict=True))
        found = np.bincount(ids.values, minlength=len(classes)).tolist()
        for label, count in zip(classes, found, strict=True):
            counts[label] = counts.get(label, 0) + count
        if len(counts) > MOST_CLASSES:
            raise DataError(
                f"{self.who}: there are over {MOST_CLASSES:,} classes; if the labels are "
                "quantities, use TableRegressor"
            )
        self.classes, self.multi_label = sorted(counts), has_lists
        self.counts, self.total = [counts[one] for one in self.classes], self.total + len(ids)
        return len(ids)

    def loss(self, class_weight: object) -> CrossEntropy:
        """Return the loss for what has been counted."""
        if not self.multi_label:
            _labels.warn_of_lists(self.who, self.classes)
        counts = np.array(self.counts)
        return CrossEntropy(
            self.who, self.classes, self.multi_label, counts, self.total, class_weight
        )

    def column(self, labels: Any) -> Ragged:
        """Return the ids of each row's classes."""
        classes, ids, _ = self._encoded(labels)
        known = {label: number for number, label in enumerate(self.classes)}
        for label in (label for label in classes if label not in known):
            raise DataError(
                f"{self.who}: the class {label!r} is not among {show(self.classes)}; give the "
                "first partial_fit all of them as classes="
            )
        return Ragged(
            np.array([known[label] for label in classes], np.int64)[ids.values], ids.offsets
        )

    def _encoded(self, labels: Any) -> tuple[list[Any], Ragged, bool]:
        classes, ids, has_lists = _labels.encode(self.who, labels)
        kinds = {isinstance(label, str) for label in classes[:1] + self.classes[:1]}
        if len(kinds) > 1 or (self.total and len(ids) and has_lists != self.multi_label):
            raise DataError(
                f"{self.who}: all labels must be of one kind: strings, integers, or lists of either"
            )
        return classes, ids, has_lists


@dataclasses.dataclass
class Quantities:
    """The mean and the standard deviation of the `total` values."""

    who: str
    mean: float = 0.0
    deviation: float = 0.0
    total: int = 0
    decimal: str | None = None

    def add(self, labels: Any) -> int:
        """Count more rows, and return their number."""
        if len(values := self.column(labels)):
            share = len(values) / (self.total + len(values))
            change = float(values.mean()) - self.mean
            self.deviation = math.sqrt(
                (1 - share) * (self.deviation**2 + share * change**2) + share * values.var()
            )
            self.mean, self.total = self.mean + share * change, self.total + len(values)
        return len(values)

    @property
    def scale(self) -> float:
        """What the network's outputs are multiplied by."""
        return self.deviation or 1.0

    def loss(self, class_weight: object) -> SquaredError:
        """Return the loss for what has been counted."""
        return SquaredError(self.mean, self.scale)

    def column(self, labels: Any) -> NDArray[np.float64]:
        """Return the values."""
        if getattr(labels, "ndim", 1) != 1:
            raise DataError(f"{self.who}: y has the shape {labels.shape}, but must be one column")
        cells = _cells.table_of(self.who, {"y": labels})["y"]
        try:
            values = _cells.quantities(cells, self.decimal)
        except ValueError as error:
            raise DataError(f"{self.who}: in y, {error}; for classes use TableClassifier") from None
        for number in np.flatnonzero(~(np.abs(values) < 1e100))[:1]:
            raise DataError(
                f"{self.who}: target {number} is {values[number]}, but must be a number below "
                "1e100; drop the rows that have none"
            )
        return values
