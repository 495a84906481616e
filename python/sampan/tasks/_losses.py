"""The losses of classification and of regression, each against a data layer `targets`."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from sampan import data_type, layer, op
from sampan._base.checks import real, show
from sampan._errors import ArgumentValueError, DataError
from sampan._feed.ragged import Ragged
from sampan.layer import Layer


class Loss(Protocol):
    """A cost that is summed over the samples.

    Attributes:
        baseline: The best outputs for a model that has no inputs.
        shifts: The directions in which a trained model's outputs tend to be off, one in each row.
        resolution: The least change of the cost per sample that matters.
    """

    baseline: NDArray[Any]
    shifts: NDArray[Any]
    resolution: float

    def cost(self, outputs: Layer) -> Layer:
        """Return the cost of each sample."""

    def column(self, labels: Any) -> NDArray[np.float32]:
        """Return the `targets` of a batch."""


class CrossEntropy:
    """Its targets are a weight for each log-probability that the network gives.

    With one label for each sample there is a log-probability for each class. With sets of labels
    there are two, for the class's absence and its presence. `counts` says how many of the `total`
    samples have each class.
    """

    resolution = 1e-3

    def __init__(
        self,
        who: str,
        classes: list[Any],
        multi_label: bool,
        counts: NDArray[Any],
        total: int,
        class_weight: object,
    ) -> None:
        if len(classes) < (1 if multi_label else 2):
            raise DataError(f"{who}: there are too few classes to tell apart: {classes}")
        self._multi_label, counts = multi_label, np.maximum(counts, 0.5)
        odds = counts / (np.maximum(total - counts, 1) if multi_label else counts.mean())
        self._weights = _class_weights(who, class_weight, classes, 1 / odds).astype(np.float32)
        if not self._weights.any():
            raise ArgumentValueError(f"{who}: class_weight gives every class the weight 0")
        least = 1e-6 * self._weights.max()
        self.shifts = np.log([odds, np.maximum(self._weights, least)])
        self.baseline = self.shifts.sum(axis=0)

    def cost(self, outputs: Layer) -> Layer:
        """Return the cost of each sample's logits."""
        if self._multi_label:
            outputs = op.stack([outputs * 0, outputs], axis=-1)
        targets = layer.data("targets", data_type.dense_vector(outputs.size))
        return layer.sum_cost(op.log_softmax(outputs).reshape(-1, outputs.size) * targets * -1)

    def column(self, labels: Ragged) -> NDArray[np.float32]:
        """Return the `targets` for the ids of each sample's classes."""
        present = np.zeros((len(labels), len(self._weights)), bool)
        present[np.repeat(np.arange(len(labels)), labels.lengths), labels.values] = True
        weights = present * self._weights
        if self._multi_label:
            weights = np.stack([~present, weights], axis=-1)
        return np.asarray(weights.reshape(len(labels), -1), np.float32)


class SquaredError:
    """Its targets are the values in standard deviations from their mean."""

    resolution = 2e-5

    def __init__(self, mean: float, deviation: float) -> None:
        self._mean, self._deviation = mean, deviation
        self.baseline, self.shifts = np.zeros(1), np.ones((1, 1))

    def cost(self, outputs: Layer) -> Layer:
        """Return half the squared error, whose gradient is as large as a cross-entropy's."""
        errors = outputs - layer.data("targets", data_type.dense_vector(1))
        return layer.sum_cost(errors * errors * 0.5)

    def column(self, labels: NDArray[Any]) -> NDArray[np.float32]:
        """Return the `targets` for some values."""
        return np.asarray((labels[:, None] - self._mean) / self._deviation, np.float32)


def _class_weights(
    who: str, given: object, classes: list[Any], balanced: NDArray[Any]
) -> NDArray[Any]:
    if given is None:
        return np.ones(len(classes))
    if isinstance(given, Mapping):
        for label in given.keys() - set(classes):
            raise ArgumentValueError(
                f"{who}: class_weight names {label!r}, but the classes are {show(classes)}"
            )
        accepted = "a number of at least 0"
        return np.array(
            [
                real(who, f"the weight of {c!r}", given.get(c, 1), accepted, lambda x: x >= 0)
                for c in classes
            ]
        )
    if not isinstance(given, str) or given != "balanced":
        raise ArgumentValueError(
            f"{who}: class_weight is {show(given)}, but must be None, 'balanced' or a dict "
            "from class to weight"
        )
    return balanced
