"""The two networks that learn from a table's `Features`."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan import activation, data_type, layer, op, optimizer
from sampan._feed.ragged import Ragged
from sampan.attr import Param
from sampan.layer import Layer
from sampan.parameters import Parameters
from sampan.tasks._ensemble import Member, Schedule
from sampan.tasks._features import Features
from sampan.tasks._samples import Columns

HIDDEN_SIZE = 128
DROPOUT = 0.3
LINEAR_RATE = 0.1
ONLINE_RATE = 0.3  # of both networks together, in which each moves the sum by only its share
DEEP_RATE = 0.02  # as a share of the linear model's, for when they train together


def _schedule(rows: int) -> Schedule:
    """Few rows need many epochs, and more of them to tell a rise of the cost from noise."""
    batch_size = int(np.clip(rows // 100, 32, 512))
    batches = math.ceil(rows / batch_size)
    most = int(np.clip(40_000 // batches, 3, 200))
    return Schedule(
        batch_size, min(most, 2 + 500 // batches), most, int(np.clip(200 // batches, 2, 20))
    )


def adagrad(features: Features, rate: float, **options: Any) -> optimizer.Optimizer:
    """Return the linear model's rule.

    A large epsilon shrinks the weights of rare values as L2 would, and stopping early then chooses
    its strength. The more columns add to the sum, the less each may move.
    """
    epsilon = max(len(features.columns) / 2, 1) ** 2
    return optimizer.AdaGrad(learning_rate=rate, epsilon=epsilon, **options)


class Linear(Member):
    """A weight for each number, for each of its bins, and for each hashed value."""

    name = "linear"

    def __init__(self, features: Features) -> None:
        self._features, self._rows = features, features.buckets

    def outputs(self, size: int) -> Layer:
        numbers = layer.data("numbers", data_type.dense_vector(self._features.width))
        hashed = layer.data("hashed", data_type.sparse_float_vector(self._rows))
        weights = [Param(initial_std=0), Param(initial_std=0, sparse_update=True)]
        return layer.fc([numbers, hashed], size, activation.Linear(), "linear", weights)

    def optimizer(self, updates: int) -> optimizer.Optimizer:
        return adagrad(self._features, LINEAR_RATE, model_average=optimizer.ModelAverage(1.0))

    def schedule(self, rows: int) -> Schedule:
        return _schedule(rows)

    def feed(self, batch: Columns) -> Columns:
        return {"numbers": batch["numbers"], "hashed": batch["hashed"]}


class CompactLinear(Linear):
    """Trains `Linear` on only the buckets that are `used`, as all others keep the weight 0.

    Each epoch averages and copies the whole table, and few rows fill very little of it.
    """

    _TABLE = "_linear.w1"

    def __init__(self, features: Features, used: NDArray[np.bool_]) -> None:
        super().__init__(features)
        self._used = np.flatnonzero(used)
        self._ids, self._rows = np.cumsum(used, dtype=np.int32) - 1, max(len(self._used), 1)

    def feed(self, batch: Columns) -> Columns:
        return {"numbers": batch["numbers"], "hashed": _renumbered(batch["hashed"], self._ids)}

    def finished(self, trained: Parameters) -> tuple[Member, dict[str, NDArray[Any]]]:
        _, values = super().finished(trained)
        compact = values[self._TABLE]
        values[self._TABLE] = np.zeros((self._features.buckets, compact.shape[1]), compact.dtype)
        values[self._TABLE][self._used] = compact[: len(self._used)]
        return Linear(self._features), values


class Deep(Member):
    """A perceptron on the numbers and the frequent values, which learns how columns interact."""

    name = "deep"

    def __init__(self, features: Features) -> None:
        self._features = features
        self._ids = np.zeros(features.buckets, np.int32)  # rare values share the first row
        self._ids[features.frequent] = np.arange(1, len(features.frequent) + 1)

    def outputs(self, size: int) -> Layer:
        features, relu = self._features, activation.Relu()
        numbers = layer.data("deep_numbers", data_type.dense_vector(features.width))
        values = layer.data("frequent", data_type.sparse_float_vector(len(features.frequent) + 1))
        dense, bias = Param(learning_rate=DEEP_RATE), Param(initial_std=0, learning_rate=DEEP_RATE)
        deviation = 0.1 / math.sqrt(len(features.columns))
        table = Param(initial_std=deviation, learning_rate=DEEP_RATE / 2, sparse_update=True)
        hidden = layer.fc([numbers, values], HIDDEN_SIZE, relu, "deep1", [dense, table], bias)
        hidden = op.dropout(hidden, DROPOUT)
        hidden = layer.fc(hidden, HIDDEN_SIZE // 2, relu, "deep2", dense, bias)
        return layer.fc(hidden, size, activation.Linear(), "deep3", dense, bias)

    def optimizer(self, updates: int) -> optimizer.Optimizer:
        average = optimizer.ModelAverage(1.0)  # over the last epoch or two
        return optimizer.AdamW(learning_rate=2e-3 / DEEP_RATE, model_average=average)

    def schedule(self, rows: int) -> Schedule:
        return _schedule(rows)

    def feed(self, batch: Columns) -> Columns:
        frequent = _renumbered(batch["hashed"], self._ids)
        return {"deep_numbers": batch["numbers"], "frequent": frequent}


def _renumbered(hashed: Ragged, ids: NDArray[np.int32]) -> Ragged:
    entries = hashed.values.copy()
    entries[:, 0] = ids[entries[:, 0].astype(np.int32)]
    return Ragged(entries, hashed.offsets)
