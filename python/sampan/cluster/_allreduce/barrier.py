"""How ranks keep in step.

Whatever ranks do together starts with a barrier, at which each says what it has come for. A rank
that fails or exits comes to the next barrier too, so the others hear of it instead of waiting.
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
from sampan.cluster._allreduce.communicator import Communicator, ranks_text

# How long a rank that has crashed lets the others run, before it has the launcher end them.
_CRASH_TIMEOUT_SECONDS = 60.0
# A program that catches one of these must take the same path on every rank.
_SHARED_ERRORS = (DataError, NumericError, ModelError, FormatError)


class Phase(enum.IntEnum):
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
    Phase.BEGIN: "to begin training",
    Phase.STEP: "to sum a batch's gradients",
    Phase.COMMIT: "to make an update",
    Phase.IDLE: "to end a pass",
    Phase.TEST: "to merge test results",
    Phase.RESUME: "to look for a checkpoint",
    Phase.SAVE: "to save a checkpoint",
    Phase.STOP: "to save and stop",
    Phase.END: "to end training",
    Phase.FAILED: "to hear of its error",
    Phase.LEFT: "to exit",
}
# What a rank with no batches can take part in, and what one that stops can break off.
_WITH_IDLE = {Phase.STEP, Phase.TEST, Phase.SAVE}
_WITH_STOP = {Phase.STOP, Phase.IDLE, Phase.STEP, Phase.SAVE, Phase.END}


class Status(NamedTuple):
    """What a rank says at a barrier. It travels as numbers."""

    phase: float
    trainer: float = 0  # which of the program's trainers speaks
    early_sums: float = 0
    # The rest is for a step.
    samples: float = 0
    row_ids: float = 0
    replans: float = False
    caught_up: float = False
    rate: float = math.nan


class Barrier:
    """One process's side of the barriers, for all its trainers."""

    def __init__(self, comm: Communicator) -> None:
        self.comm = comm
        self.all_stopped = False  # whether the latest barrier ended the run on every rank
        self._closed: str | None = None  # why there can be no more barriers
        self._broken = False
        self._process = os.getpid()
        atexit.register(self._leave)

    def wait(self, status: Status) -> list[Status]:
        """Return all ranks' statuses. Raise on every rank if they cannot go on together."""
        statuses = self._gather(status)
        phases = {one.phase for one in statuses}
        if not phases.isdisjoint((Phase.FAILED, Phase.LEFT)):
            raise self._share_errors(statuses, None)
        if not _fit_together(phases) or any(one.trainer != status.trainer for one in statuses):
            self.all_stopped = True
            raise Error(_disagreement(statuses))
        self.all_stopped = False
        return statuses

    def fail(self, error: BaseException) -> None:
        """Make the other ranks raise too, unless they have."""
        if not self.all_stopped and self._closed is None:
            self._share_errors(self._gather(Status(Phase.FAILED)), error)

    @contextlib.contextmanager
    def collective(self) -> Iterator[None]:
        """Enclose collective calls. A rank that drops out of them cannot meet the others again."""
        try:
            yield
        except BaseException as error:
            self._closed = f"{type(error).__name__} broke off a collective call"
            self._broken = True
            raise

    def _gather(self, status: Status, timeout: float | None = None) -> list[Status]:
        if self._closed is not None:
            raise Error(f"all-reduce cannot go on: {self._closed}")
        comm = self.comm
        row = status._replace(early_sums=comm.early_sums())
        with self.collective():
            rows = comm.gather_row(row, _PURPOSES[Phase(int(status.phase))], timeout)
            statuses = [Status(*numbers) for numbers in rows]
            if any(one.early_sums for one in statuses) and not _is_planned_step(statuses):
                comm.discard_early_sums()
        return statuses

    def _share_errors(self, statuses: list[Status], own: BaseException | None) -> Error:
        report = None
        if own is not None:
            kinds = [at for at, kind in enumerate(_SHARED_ERRORS) if isinstance(own, kind)]
            report = [kinds, f"{type(own).__name__}: {own}".removesuffix(": ")]
        with self.collective():
            reports = self.comm.gather_json(report)
        self.all_stopped = True
        if left := [rank for rank, one in enumerate(statuses) if one.phase == Phase.LEFT]:
            self._closed = f"the program has ended on {ranks_text(left)}"
            return Error(f"all-reduce cannot go on: {self._closed}")
        rank, (kinds, text) = next(pair for pair in enumerate(reports) if pair[1] is not None)
        kind = _SHARED_ERRORS[kinds[0]] if kinds else Error
        return kind(f"rank {rank} stopped with {text}")

    def _leave(self) -> None:
        if os.getpid() != self._process or self.comm.mpi.Is_finalized():
            return
        if self._closed is None:
            timeout = _CRASH_TIMEOUT_SECONDS if hasattr(sys, "last_value") else None
            with contextlib.suppress(TimeoutError, KeyboardInterrupt):
                self._share_errors(self._gather(Status(Phase.LEFT), timeout), None)
        if self._broken:  # MPI_Finalize would wait for ranks that wait for this one
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(OSError, ValueError):
                    stream.flush()
            self.comm.mpi.COMM_WORLD.Abort(1)


def _fit_together(phases: set[float]) -> bool:
    if Phase.STOP in phases:
        return phases <= _WITH_STOP
    others = phases - {Phase.IDLE}
    return len(phases) == 1 or (len(others) == 1 and others <= _WITH_IDLE)


def _is_planned_step(statuses: list[Status]) -> bool:
    return all(
        one.phase in (Phase.STEP, Phase.IDLE)
        and one.trainer == statuses[0].trainer
        and not one.replans
        for one in statuses
    )


def _disagreement(statuses: list[Status]) -> str:
    several = len({one.trainer for one in statuses}) > 1
    groups: dict[str, list[int]] = {}
    for rank, one in enumerate(statuses):
        whose = f" for trainer {one.trainer + 1:.0f}" if several else ""
        groups.setdefault(_PURPOSES[Phase(int(one.phase))] + whose, []).append(rank)
    wishes = "; ".join(f"{ranks_text(ranks)} came {wish}" for wish, ranks in groups.items())
    return (
        f"the ranks are out of step: {wishes}. Every rank must make the same calls of train, with "
        "the same num_passes and checkpoint settings, and of test if distribute_test is on"
    )
