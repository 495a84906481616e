"""The master's to-do, pending and done queues, as a state machine with no clock and no I/O.

Tasks are first handed out in order, and one that comes back goes out before any fresh one. So the
queues are a cursor and a few open tasks, however many tasks there are: to-do is the open tasks
that nobody holds and all from the cursor on, and every other closed task is done or set aside.
"""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

Event = dict[str, Any]


@dataclass(frozen=True)
class Limits:
    """When a task is taken back, and when it is given up."""

    task_seconds: float
    lease_seconds: float
    failures: int  # in a pass, that a task may have
    sets_aside: bool = True  # past those; or else it stays, and stops the trainer that gets it


@dataclass
class Progress:
    """Where a job stands, apart from its open tasks."""

    tasks: int = 0
    pass_id: int = 0
    cursor: int = 0
    events: int = 0
    saver: str | None = None
    saver_seconds: float = 0.0


@dataclass
class OpenTask:
    """A task that has been handed out in this pass, and is neither done nor set aside."""

    task: int
    ticket: int  # of its latest hand-out; no two in a job are equal
    trainer: str
    pending: bool = True
    failures: int = 0
    reason: str = ""  # for the latest


class TaskQueue:
    """Each method that takes `now` may add to `events`, which tell of every change."""

    def __init__(
        self,
        limits: Limits,
        progress: Progress | None = None,
        open_tasks: list[OpenTask] | None = None,
        now: float = 0.0,
    ) -> None:
        self.limits = limits
        self.progress = progress or Progress()
        self.open = {entry.task: entry for entry in open_tasks or []}
        self.events: list[Event] = []
        # Times are not stored: after a restart every trainer gets its full time again.
        self._handed_at = dict.fromkeys(self.open, now)
        self._renewed_at = dict.fromkeys(self.open, now)
        self._saver_at = now

    def take(self, trainer: str, pass_id: int, now: float) -> OpenTask | None:
        """Return the trainer's task in that pass, if there is one for it.

        A trainer holds one task at most, so asking again gives the same one.
        """
        progress = self.progress
        if pass_id != progress.pass_id:
            return None
        held = next((e for e in self.open.values() if e.pending and e.trainer == trainer), None)
        if held is None:
            if returned := [task for task, entry in self.open.items() if not entry.pending]:
                task = min(returned)
            elif progress.cursor < progress.tasks:
                task = progress.cursor
                progress.cursor += 1
            else:
                return None
            held = OpenTask(task, progress.events, trainer)
            if returned:
                held.failures, held.reason = self.open[task].failures, self.open[task].reason
            self.open[task] = held
            self._handed_at[task] = now
            self._record("taken", task=task, trainer=trainer)
        self._renewed_at[held.task] = now
        return dataclasses.replace(held)

    def stops_trainer(self, entry: OpenTask) -> bool:
        """Tell whether a task has used up its tries. It then gets as many again, for a new run."""
        return entry.failures > 0 and entry.failures % (self.limits.failures + 1) == 0

    def renew(self, task: int, ticket: int, now: float) -> None:
        """Note that the holder of a hand-out is alive."""
        if self._latest(task, ticket):
            self._renewed_at[task] = now

    def finish(self, task: int, ticket: int) -> None:
        """Mark a task done, even one that was taken back, unless it has gone out again."""
        if entry := self._latest(task, ticket):
            self._record("done", task=task, trainer=entry.trainer)
            self._close(task)

    def fail(self, task: int, ticket: int, reason: str) -> None:
        """Take a task back, or set it aside if it has failed too often in this pass."""
        entry = self._latest(task, ticket)
        if entry is None or not entry.pending:
            return
        entry.pending = False
        entry.failures += 1
        entry.reason = reason
        spent = self.limits.sets_aside and entry.failures > self.limits.failures
        self._record(
            "discarded" if spent else "returned",
            task=task,
            trainer=entry.trainer,
            failures=entry.failures,
            reason=reason,
        )
        if spent:
            self._close(task)

    def expire_one(self, now: float) -> bool:
        """Take back one task that is overdue or whose trainer is silent. Say if there was one."""
        for task, entry in self.open.items():
            if not entry.pending:
                continue
            if now - self._renewed_at[task] > self.limits.lease_seconds:
                self.fail(task, entry.ticket, "its trainer's lease lapsed")
                return True
            if now - self._handed_at[task] > self.limits.task_seconds:
                self.fail(task, entry.ticket, "it timed out")
                return True
        return False

    def elect_saver(self, trainer: str, seconds: float, now: float) -> bool:
        """Approve a trainer unless another has asked to keep the rest out until after `now`."""
        progress = self.progress
        until = -math.inf if progress.saver is None else self._saver_at + progress.saver_seconds
        if trainer != progress.saver and now < until:
            return False
        progress.saver, progress.saver_seconds, self._saver_at = trainer, seconds, now
        self._record("save", trainer=trainer)
        return True

    def forget_saver(self, now: float) -> None:
        """Drop an approval whose time has run out, lest a restart begin that time again."""
        progress = self.progress
        if progress.saver is not None and now >= self._saver_at + progress.saver_seconds:
            self._record("save_over", trainer=progress.saver)
            progress.saver, progress.saver_seconds = None, 0.0

    def _latest(self, task: int, ticket: int) -> OpenTask | None:
        entry = self.open.get(task)
        return entry if entry is not None and entry.ticket == ticket else None

    def _close(self, task: int) -> None:
        del self.open[task], self._handed_at[task], self._renewed_at[task]
        if not self.open and self.progress.cursor == self.progress.tasks:
            self._record("pass_end")
            self.progress.pass_id += 1
            self.progress.cursor = 0

    def _record(self, kind: str, **details: Any) -> None:
        progress = self.progress
        self.events.append(
            {"number": progress.events, "event": kind, "pass": progress.pass_id, **details}
        )
        progress.events += 1
