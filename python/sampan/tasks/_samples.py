"""Encoded samples to train on, in memory or in a temporary file."""

import pickle
from collections.abc import Iterable, Iterator
from typing import IO, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from sampan._feed.ragged import Ragged

Rows = NDArray[np.int64]
Columns = dict[str, Any]  # arrays and `Ragged`s. "labels" holds class ids, or reals

PIECE_ROWS = 256
SHUFFLED_BYTES = 32 << 20


class Samples(Protocol):
    """Rows that can be read many times."""

    def __len__(self) -> int: ...

    def batches(self, size: int, random: np.random.Generator | None = None) -> Iterator[Columns]:
        """Yield every row once, in a new order if `random` is given."""

    def split(self, fraction: float, random: np.random.Generator) -> tuple["Samples", "Samples"]:
        """Return the rows to train on, and those held out."""


class InMemory:
    """Some rows, by default all, of whole columns."""

    def __init__(self, columns: Columns, rows: Rows | None = None) -> None:
        self._columns = columns
        self._rows = np.arange(len(columns["labels"])) if rows is None else rows

    def __len__(self) -> int:
        return len(self._rows)

    def batches(self, size: int, random: np.random.Generator | None = None) -> Iterator[Columns]:
        """Yield every row once, in a new order if `random` is given."""
        order = self._rows if random is None else random.permutation(self._rows)
        for start in range(0, len(order), size):
            yield {name: one[order[start : start + size]] for name, one in self._columns.items()}

    def split(self, fraction: float, random: np.random.Generator) -> tuple[Samples, Samples]:
        """Return the rows to train on, and those held out."""
        kept, held = held_out(self._columns["labels"][self._rows], fraction, random)
        return InMemory(self._columns, self._rows[kept]), InMemory(self._columns, self._rows[held])


class OnDisk:
    """Rows in small pieces of a file. A shuffle mixes pieces from all over it, as it may be sorted.

    Each of `pieces` is an offset, a size in bytes and a number of rows.
    """

    def __init__(self, file: IO[bytes], pieces: NDArray[np.int64]) -> None:
        self._file, self._pieces = file, pieces

    @classmethod
    def write(cls, file: IO[bytes], blocks: Iterable[Columns], seed: int) -> "OnDisk":
        """Fill a temporary file, which no other process can reach."""
        pieces, random = [], np.random.default_rng(seed)
        for block in blocks:
            for piece in InMemory(block).batches(PIECE_ROWS, random):
                pieces.append((file.tell(), file.write(pickle.dumps(piece)), len(piece["labels"])))
        return cls(file, np.array(pieces, np.int64).reshape(-1, 3))

    def __len__(self) -> int:
        return int(self._pieces[:, 2].sum())

    def batches(self, size: int, random: np.random.Generator | None = None) -> Iterator[Columns]:
        """Yield every row once, in a new order if `random` is given."""
        pieces = self._pieces if random is None else random.permutation(self._pieces)
        turns = np.cumsum(pieces[:, 1]) // SHUFFLED_BYTES
        for group in np.split(pieces, np.flatnonzero(np.diff(turns)) + 1) if len(pieces) else ():
            yield from InMemory(joined(map(self._read, group[:, 0]))).batches(size, random)

    def split(self, fraction: float, random: np.random.Generator) -> tuple[Samples, Samples]:
        """Return the pieces to train on, and those held out."""
        kept, held = held_out(self._pieces, fraction, random)
        return OnDisk(self._file, self._pieces[kept]), OnDisk(self._file, self._pieces[held])

    def _read(self, offset: int) -> Any:
        self._file.seek(offset)
        return pickle.load(self._file)


def joined(blocks: Iterable[Columns]) -> Columns:
    """Return the rows of one or more blocks, end to end."""
    parts = list(blocks)
    return {name: _concatenated([part[name] for part in parts]) for name in parts[0]}


def _concatenated(parts: list[Any]) -> Any:
    if not isinstance(parts[0], Ragged):
        return np.concatenate(parts)
    lengths = np.concatenate([[0], *(part.lengths for part in parts)])
    return Ragged(np.concatenate([part.values for part in parts]), [np.cumsum(lengths)])


def held_out(labels: Any, fraction: float, random: np.random.Generator) -> tuple[Rows, Rows]:
    """Return the rows to train on, and the others.

    Given the ids of classes, it keeps them in proportion, and one sample of each for training.
    """
    order = random.permutation(len(labels))
    kept = order[:1]
    if isinstance(labels, Ragged):
        shuffled = labels[order]
        kept = np.repeat(order, shuffled.lengths)[np.unique(shuffled.values, return_index=True)[1]]
        if np.all(shuffled.lengths == 1):
            order = order[np.argsort(shuffled.values, kind="stable")]
    spare = order[~np.isin(order, kept)]
    count = min(round(fraction * len(labels)), len(spare))
    held = spare[((np.arange(count) + 0.5) * len(spare) / max(count, 1)).astype(np.int64)]
    return np.setdiff1d(np.arange(len(labels)), held), np.sort(held)
