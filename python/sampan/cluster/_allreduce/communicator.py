"""The collective operations that all-reduce training needs, on mpi4py. Nothing is pickled."""

import json
import os
import queue
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan._base import extras
from sampan._runtime.network import REAL, show

_PIECE = 1 << 26  # elements in one call, since MPI counts are 32-bit
_LEAST_RING_PART = 1 << 16  # elements; below that, the ring's many messages cost more than copies
_SPIN_SECONDS = 0.002
_NOTICE_SECONDS = 60.0


class Communicator:
    """All ranks of the job. Every rank must make the same calls in the same order."""

    def __init__(self) -> None:
        # Or a waiting rank would spin away the time slice of one that shares its core.
        os.environ.setdefault("OMPI_MCA_mpi_yield_when_idle", "1")
        self.mpi = extras.require("mpi4py.MPI", "mpi", "All-reduce")
        # Our own communicators, so that the program may use MPI too. Sums have one to themselves
        # because a rank starts them before it knows what the others are doing.
        self._talk, self._sums = self.mpi.COMM_WORLD.Dup(), self.mpi.COMM_WORLD.Dup()
        self.rank: int = self._talk.rank
        self.size: int = self._talk.size
        self.can_sum_early = self.size > 1 and self.mpi.Query_thread() == self.mpi.THREAD_MULTIPLE
        self._early: list[tuple[int, Future[None]]] = []
        self._jobs: queue.SimpleQueue[tuple[NDArray[Any], NDArray[Any], Future[None]]] | None = None
        self._gatherings = 0
        self._seen_at: dict[int, int] = {}  # by rank, the last gathering that it waited long for
        self._unfinished: list[object] = []  # requests, with the memory that MPI may still use

    def gather_row(self, row: Sequence[float], purpose: str, timeout: float | None) -> list[Any]:
        """Return each rank's row of numbers, all of one length.

        This is the one call that waits for ranks to arrive. It lets signal handlers run, leaves
        the core to others, and names the missing ranks each minute. With a `timeout` in seconds
        it is silent instead, and then raises TimeoutError.
        """
        own, rows = np.array(row, np.float64), np.empty((self.size, len(row)))
        request = self._talk.Iallgather(own, rows)
        self._gatherings += 1
        self._unfinished.append((request, own, rows))
        start, half_periods = time.monotonic(), 0
        while not request.Test():
            waited = time.monotonic() - start
            if waited < _SPIN_SECONDS:
                os.sched_yield()
                continue
            time.sleep(min(waited / 100, 0.01))
            if timeout is not None:
                if waited > timeout:
                    raise TimeoutError
            elif waited > (half_periods + 1) * _NOTICE_SECONDS / 2:
                half_periods += 1
                if half_periods == 1:
                    self._announce_presence()
                elif half_periods % 2 == 0:
                    self._name_missing(purpose, waited)
        self._unfinished.clear()
        result: list[Any] = rows.tolist()
        return result

    def gather(self, items: NDArray[Any], lengths: Sequence[int]) -> list[NDArray[Any]]:
        """Return each rank's flat array, whose lengths are known."""
        joined = np.empty(sum(lengths), items.dtype)
        self._talk.Allgatherv(items, [joined, list(lengths)])
        return np.split(joined, np.cumsum(lengths[:-1]))

    def gather_json(self, value: object) -> list[Any]:
        """Return each rank's value."""
        text = np.frombuffer(json.dumps(value, default=np.ndarray.tolist).encode(), np.uint8)
        lengths = np.empty(self.size, np.int64)
        self._talk.Allgather(np.array([text.size], np.int64), lengths)
        return [json.loads(part.tobytes()) for part in self.gather(text, lengths.tolist())]

    def broadcast(self, items: NDArray[Any]) -> None:
        """Overwrite a flat array with that of rank 0."""
        for piece in _pieces(items):
            self._talk.Bcast(piece)

    def sum(self, items: NDArray[Any]) -> None:
        """Overwrite a flat array with the sum over all ranks, which has the same bits on each."""
        for piece in _pieces(items):
            self._sums.Allreduce(self.mpi.IN_PLACE, piece)

    def sum_into(self, items: NDArray[Any], total: NDArray[Any]) -> None:
        """Like `sum`, but leave the items as they are."""
        for piece, out in zip(_pieces(items), _pieces(total), strict=True):
            if self.size > 1 and piece.size >= self.size * _LEAST_RING_PART:
                self._sum_around_ring(piece, out)
            else:
                self._sums.Allreduce(piece, out)

    def sum_early(self, items: NDArray[Any], total: NDArray[Any]) -> None:
        """Start `sum_into` on a thread. (MPI's non-blocking calls advance only while polled.)"""
        if self._jobs is None:
            self._jobs = queue.SimpleQueue()
            threading.Thread(target=self._serve, name="sampan all-reduce", daemon=True).start()
        done: Future[None] = Future()
        self._early.append((items.size, done))
        self._jobs.put((items, total, done))

    def early_sums(self) -> int:
        """Count the early sums that have not been waited for."""
        return len(self._early)

    def await_early_sums(self) -> None:
        """Wait for the early sums, which every other rank has made or is about to."""
        early, self._early = self._early, []
        for _, done in early:
            done.result()

    def discard_early_sums(self) -> None:
        """Answer with zeros the early sums that other ranks have started and this one has not."""
        longest = max(self.gather_json([size for size, _ in self._early]), key=len)
        missing = longest[len(self._early) :]
        self.await_early_sums()
        for size in missing:
            self.sum_into(np.zeros(size, REAL), np.empty(size, REAL))

    def _sum_around_ring(self, items: NDArray[Any], total: NDArray[Any]) -> None:
        """Reduce-scatter and then all-gather. MPI's own would first copy all the items."""
        rank, size = self.rank, self.size
        parts = [slice(items.size * k // size, items.size * (k + 1) // size) for k in range(size)]
        for step in range(2 * (size - 1)):
            sent, received = parts[(rank - step) % size], parts[(rank - step - 1) % size]
            source, target = (total if step else items)[sent], total[received]
            self._sums.Sendrecv(source, (rank + 1) % size, 0, target, (rank - 1) % size, 0)
            if step < size - 1:
                with np.errstate(all="ignore"):  # the optimizer refuses what is not finite
                    np.add(target, items[received], out=target)

    def _serve(self) -> None:
        assert self._jobs is not None
        while True:
            items, total, done = self._jobs.get()
            try:
                self.sum_into(items, total)
            except Exception as error:
                done.set_exception(error)
            else:
                done.set_result(None)
            del items, total

    def _announce_presence(self) -> None:
        note = np.array([self._gatherings], np.int64)
        others = [rank for rank in range(self.size) if rank != self.rank]
        self._unfinished.append(([self._talk.Isend(note, rank) for rank in others], note))

    def _name_missing(self, purpose: str, waited: float) -> None:
        note, status = np.empty(1, np.int64), self.mpi.Status()
        while self._talk.Iprobe(status=status):
            self._talk.Recv(note, status.source)
            self._seen_at[status.source] = int(note[0])
        present = {rank for rank, at in self._seen_at.items() if at == self._gatherings}
        missing = sorted(set(range(self.size)) - present - {self.rank})
        if missing and self.rank < min(present, default=self.size):
            line = f"Rank {self.rank} has waited {waited:.0f} s for {ranks_text(missing)} {purpose}"
            show(([line], []))


def ranks_text(ranks: Sequence[int]) -> str:
    """Return "rank 1" or "ranks 1, 2"."""
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks))}"


def _pieces(items: NDArray[Any]) -> Iterator[NDArray[Any]]:
    return (items[begin : begin + _PIECE] for begin in range(0, items.size, _PIECE))
