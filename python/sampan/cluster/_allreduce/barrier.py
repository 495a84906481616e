"""How ranks keep in step.

Whatever ranks do together starts with a meeting, at which each says what it has come for. A rank
that fails or exits comes to the next meeting too, so the others hear of it instead of waiting.
"""

import atexit
import contextlib
import enum
import math
import os
import sys
from collections.abc import Iterator
from typing import NamedTuple

from sampan._errors import DataError, Error, FormatError, ModelError, NumericError
from sampan.cluster._allreduce.mpi import World, ranks_text

# How long a rank that has crashed lets the others run, before it has the launcher end them.
_CRASH_PATIENCE_SECONDS = 60.0
# A program that catches one of these must take the same path on every rank.
_SHARED_ERRORS = (DataError, NumericError, ModelError, FormatError)


class Topic(enum.IntEnum):
    """What a rank has come for."""

    BEGIN = enum.auto()
    STEP = enum.auto()
    COMMIT = enum.auto()
    IDLE = enum.auto()  # it has no more batches in this pass
    TEST = enum.auto()
    RESUME = enum.auto()
    SAVE = enum.auto()
    STOP = enum.auto()
    END = enum.auto()
    FAILED = enum.auto()
    LEFT = enum.auto()


_PURPOSES = {
    Topic.BEGIN: "to begin training",
    Topic.STEP: "to sum a batch's gradients",
    Topic.COMMIT: "to make an update",
    Topic.IDLE: "to end a pass",
    Topic.TEST: "to merge test results",
    Topic.RESUME: "to look for a checkpoint",
    Topic.SAVE: "to save a checkpoint",
    Topic.STOP: "to save and stop",
    Topic.END: "to end training",
    Topic.FAILED: "to hear of its error",
    Topic.LEFT: "to exit",
}
# What a rank with no batches can take part in, and what one that stops can break off.
_WITH_IDLE = {Topic.STEP, Topic.TEST, Topic.SAVE}
_WITH_STOP = {Topic.STOP, Topic.IDLE, Topic.STEP, Topic.SAVE, Topic.END}


class Seat(NamedTuple):
    """What a rank says at a meeting. It travels as numbers."""

    topic: float
    trainer: float = 0  # which of the program's trainers speaks
    early_sums: float = 0
    # The rest is for a step.
    samples: float = 0
    row_ids: float = 0
    replans: float = False
    caught_up: float = False
    rate: float = math.nan


class Meetings:
    """One process's side of the meetings, for all its trainers."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.all_know = False  # whether the latest meeting ended the run on every rank
        self._closed: str | None = None  # why there can be no more meetings
        self._torn = False
        self._process = os.getpid()
        atexit.register(self._leave)

    def meet(self, seat: Seat) -> list[Seat]:
        """Return all ranks' seats. Raise on every rank if they cannot go on together."""
        seats = self._gather(seat)
        topics = {one.topic for one in seats}
        if not topics.isdisjoint((Topic.FAILED, Topic.LEFT)):
            raise self._share_errors(seats, None)
        if not _fit_together(topics) or any(one.trainer != seat.trainer for one in seats):
            self.all_know = True
            raise Error(_disagreement(seats))
        self.all_know = False
        return seats

    def fail(self, error: BaseException) -> None:
        """Make the other ranks raise too, unless they have."""
        if not self.all_know and self._closed is None:
            self._share_errors(self._gather(Seat(Topic.FAILED)), error)

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """Enclose collective calls. A rank that drops out of them cannot meet the others again."""
        try:
            yield
        except BaseException as error:
            self._closed = f"{type(error).__name__} broke off an exchange with the other ranks"
            self._torn = True
            raise

    def _gather(self, seat: Seat, patience: float | None = None) -> list[Seat]:
        if self._closed is not None:
            raise Error(f"all-reduce cannot go on: {self._closed}")
        world = self.world
        row = seat._replace(early_sums=world.early_sums())
        with self.together():
            rows = world.gather_row(row, _PURPOSES[Topic(int(seat.topic))], patience)
            seats = [Seat(*numbers) for numbers in rows]
            if any(one.early_sums for one in seats) and not _is_planned_step(seats):
                world.discard_early_sums()
        return seats

    def _share_errors(self, seats: list[Seat], own: BaseException | None) -> Error:
        report = None
        if own is not None:
            kinds = [at for at, kind in enumerate(_SHARED_ERRORS) if isinstance(own, kind)]
            report = [kinds, f"{type(own).__name__}: {own}".removesuffix(": ")]
        with self.together():
            reports = self.world.gather_json(report)
        self.all_know = True
        if left := [rank for rank, one in enumerate(seats) if one.topic == Topic.LEFT]:
            self._closed = f"the program has ended on {ranks_text(left)}"
            return Error(f"all-reduce cannot go on: {self._closed}")
        rank, (kinds, text) = next(pair for pair in enumerate(reports) if pair[1] is not None)
        kind = _SHARED_ERRORS[kinds[0]] if kinds else Error
        return kind(f"rank {rank} stopped with {text}")

    def _leave(self) -> None:
        if os.getpid() != self._process or self.world.mpi.Is_finalized():
            return
        if self._closed is None:
            patience = _CRASH_PATIENCE_SECONDS if hasattr(sys, "last_value") else None
            with contextlib.suppress(TimeoutError, KeyboardInterrupt):
                self._share_errors(self._gather(Seat(Topic.LEFT), patience), None)
        if self._torn:  # MPI_Finalize would wait for ranks that wait for this one
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(OSError, ValueError):
                    stream.flush()
            self.world.mpi.COMM_WORLD.Abort(1)


def _fit_together(topics: set[float]) -> bool:
    if Topic.STOP in topics:
        return topics <= _WITH_STOP
    others = topics - {Topic.IDLE}
    return len(topics) == 1 or (len(others) == 1 and others <= _WITH_IDLE)


def _is_planned_step(seats: list[Seat]) -> bool:
    return all(
        one.topic in (Topic.STEP, Topic.IDLE)
        and one.trainer == seats[0].trainer
        and not one.replans
        for one in seats
    )


def _disagreement(seats: list[Seat]) -> str:
    several = len({one.trainer for one in seats}) > 1
    groups: dict[str, list[int]] = {}
    for rank, one in enumerate(seats):
        whose = f" for trainer {one.trainer + 1:.0f}" if several else ""
        groups.setdefault(_PURPOSES[Topic(int(one.topic))] + whose, []).append(rank)
    wishes = "; ".join(f"{ranks_text(ranks)} came {wish}" for wish, ranks in groups.items())
    return (
        f"the ranks are out of step: {wishes}. Every rank must make the same calls of train, with "
        "the same num_passes and checkpoint settings, and of test if distribute_test is on"
    )
