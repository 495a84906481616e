"""Training for a known number of epochs: its batches, its learning rate and its best epoch."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan.trainer import SGD

Rows = NDArray[np.int64]


class Batches:
    """The columns of some rows, `size` at a time. Its length gives the progress bar its total."""

    def __init__(self, rows: Rows, size: int, columns: Callable[[Rows], dict[str, Any]]) -> None:
        self._rows, self._size, self._columns = rows, size, columns

    def __len__(self) -> int:
        return math.ceil(len(self._rows) / self._size)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for start in range(0, len(self._rows), self._size):
            yield self._columns(self._rows[start : start + self._size])


def rise_and_fall(updates: int) -> Callable[[int], float]:
    """Return a factor for the rate: a short rise, a plateau, and a fall over the second half."""
    return lambda update: min((update + 1) / (0.05 * updates), 1.0, 2 * (1 - update / updates))


def fit_best(
    trainer: SGD,
    reader: Callable[[], Batches],
    epochs: int,
    validate: Callable[[], dict[str, float]],
    held_out: int,
) -> int:
    """Train, and end on the best epoch by one figure from 0 to 1, of `held_out` samples or none.

    Much is gained as the rate falls. So the patience is long, and the first epoch must beat the
    last by about a standard error, or a few held-out samples would pick an epoch by chance.
    Return the number of epochs that the weights have had.
    """
    done = itertools.count()

    def figures() -> dict[str, float]:
        ((name, quality),) = validate().items()
        margin = 0.5 / math.sqrt(held_out) * next(done) / epochs
        return {name: quality, "with margin": quality + margin}

    if not held_out:
        trainer.fit(reader, epochs=epochs)
        return epochs
    patience = max(3, epochs // 3)
    history = trainer.fit(
        reader, None, epochs, "with margin", patience, mode="max", metrics=figures
    )
    return epochs if history.best_epoch is None else history.best_epoch + 1
