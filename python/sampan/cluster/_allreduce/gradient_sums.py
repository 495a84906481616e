"""Summing one step's gradients over the ranks: dense ones in buckets, tables by their rows."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan import _core
from sampan._runtime.network import REAL, Record
from sampan.cluster._allreduce.communicator import Communicator

# A bucket is closed at this many numbers: enough to hide a message's latency, and few enough that
# the first buckets travel while the backward pass still runs. A gradient of that size is a bucket
# by itself, and so needs no packing.
_BUCKET = 1 << 20

Gradients = Mapping[str, _core.Value]


class GradientSums:
    """Follows a plan that all ranks share, so that one with no batch can take part with zeros."""

    def __init__(self, comm: Communicator, parameters: Sequence[Record]) -> None:
        self._comm = comm
        self._sizes = {record["name"]: math.prod(record["dims"]) for record in parameters}
        # For each gradient, in the order in which they are finished: its rows' width, 0 if dense.
        self._plan: dict[str, int] = {}
        self._buckets: list[list[str]] = []
        self._tables: list[str] = []
        self.statistics: list[str] = []
        # Of the present step.
        self._finished: dict[str, _core.Value] = {}
        self._sent: list[_core.Value] = []
        self._spoilt = False

    def begin_step(self) -> None:
        """Forget a step that never came to its update."""
        self._finished, self._sent = {}, []
        self._spoilt = self._comm.early_sums() > 0

    def add(self, name: str, gradient: _core.Value) -> None:
        """Take a finished gradient, and start summing the buckets that are now full."""
        self._finished[name] = gradient
        # The last bucket has nothing left to overlap with.
        while len(self._sent) < len(self._buckets) - 1 and self._may_send():
            bucket = self._buckets[len(self._sent)]
            if not all(member in self._finished for member in bucket):
                return
            self._sent.append(self._summed(bucket, self._finished, self._comm.sum_early))

    def needs_plan(self, gradients: Gradients, statistics: Sequence[str]) -> bool:
        """Tell whether this rank's step does not fit the plan, or what was sent early."""
        return (
            self._spoilt
            or len(self._sent) != self._comm.early_sums()
            or not set(statistics).issubset(self.statistics)
            or any(self._plan.get(name) not in (0, _width(one)) for name, one in gradients.items())
        )

    def replan(self, gradients: Gradients, statistics: Sequence[str]) -> None:
        """Agree on a plan that covers the steps of all ranks. Early sums have been discarded."""
        names = [name for name in {**self._finished, **gradients} if name in gradients]
        own = [{name: _width(gradients[name]) for name in names}, statistics]
        for widths, moving in self._comm.gather_json(own):
            for name, width in widths.items():
                self._plan[name] = width if self._plan.get(name, width) == width else 0
            self.statistics = list(dict.fromkeys(self.statistics + moving))
        self._tables = [name for name, width in self._plan.items() if width]
        self._buckets, self._sent = [], []
        bucket, filled = [], 0
        for name in (name for name, width in self._plan.items() if not width):
            if self._sizes[name] >= _BUCKET:
                self._buckets.append([name])
                continue
            bucket.append(name)
            filled += self._sizes[name]
            if filled >= _BUCKET:
                self._buckets.append(bucket)
                bucket, filled = [], 0
        if bucket:
            self._buckets.append(bucket)

    def row_ids(self, gradients: Gradients) -> NDArray[np.int64]:
        """Return how many rows of each table this rank touched, followed by those rows."""
        none = np.empty(0, np.int64)
        ids = [gradients[name].ids() if name in gradients else none for name in self._tables]
        return np.concatenate([np.array([len(some) for some in ids], np.int64), *ids])

    def finish(
        self, gradients: Gradients, row_ids: NDArray[np.int64], lengths: Sequence[int]
    ) -> dict[str, _core.Value]:
        """Return the sums. `lengths` are those of all ranks' `row_ids`."""
        self._comm.await_early_sums()
        sent, self._sent, self._finished = self._sent, [], {}
        for bucket in self._buckets[len(sent) :]:
            sent.append(self._summed(bucket, gradients, self._comm.sum_into))
        sums = {}
        for bucket, packed in zip(self._buckets, sent, strict=True):
            begin = 0
            for name in bucket:
                sums[name] = packed.part(begin, self._sizes[name])
                begin += self._sizes[name]
        if self._tables:
            sums.update(self._sum_tables(gradients, self._comm.gather(row_ids, lengths)))
        return sums

    def _may_send(self) -> bool:
        comm = self._comm
        return comm.can_sum_early and not self._spoilt and comm.early_sums() == len(self._sent)

    def _summed(
        self,
        bucket: list[str],
        gradients: Gradients,
        sum_into: Callable[[NDArray[Any], NDArray[Any]], None],
    ) -> _core.Value:
        parts = [self._dense(name, gradients.get(name)) for name in bucket]
        total = _core.Value.uninitialised(size := sum(map(len, parts)))
        if len(parts) > 1:
            parts = [np.concatenate(parts, out=_core.Value.uninitialised(size).view())]
        sum_into(parts[0], total.view())
        return total

    def _dense(self, name: str, gradient: _core.Value | None) -> NDArray[Any]:
        if gradient is None:
            return np.zeros(self._sizes[name], REAL)
        own: NDArray[Any] = gradient.items() if gradient.is_row_set else gradient.view()
        return own.ravel()[: self._sizes[name]]

    def _sum_tables(self, gradients: Gradients, row_ids: list[NDArray[Any]]) -> Gradients:
        """Sum, in one message, the rows that any rank touched."""
        count = len(self._tables)
        by_rank = [np.split(ids[count:], np.cumsum(ids[: count - 1])) for ids in row_ids]
        unions = [_union(by_table) for by_table in zip(*by_rank, strict=True)]
        widths = [self._plan[name] for name in self._tables]
        ends = np.cumsum([len(rows) * width for rows, width in zip(unions, widths, strict=True)])
        numbers = np.zeros(ends[-1], REAL)
        owns = by_rank[self._comm.rank]
        parts = np.split(numbers, ends[:-1])
        tables = list(zip(self._tables, widths, unions, owns, parts, strict=True))
        for name, width, rows, own, part in tables:
            if len(own):
                values = gradients[name].view()[: len(own) * width].reshape(-1, width)
                part.reshape(-1, width)[np.searchsorted(rows, own)] = values
        self._comm.sum(numbers)
        return {
            name: _core.Value.row_set(self._sizes[name] // width, width, rows, part)
            for name, width, rows, _, part in tables
        }


def _width(gradient: _core.Value) -> int:
    return gradient.width if gradient.is_row_set else 0


def _union(rising: Sequence[NDArray[Any]]) -> NDArray[Any]:
    rows = np.sort(np.concatenate(rising), kind="stable")  # this kind merges sorted runs
    return rows[np.diff(rows, prepend=-1) > 0]
