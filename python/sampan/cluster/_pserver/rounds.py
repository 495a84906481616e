"""Synchronous training on one shard: every trainer enters each round, and all learn one outcome.

A step has two phases when there are several shards. One call brings the gradients, and tells the
trainers whether this shard could apply their sum. Only if all could do their later calls name the
round as one to commit, which happens before anything else that they ask for.
"""

import time
from dataclasses import dataclass, field
from typing import Any

from sampan._errors import Error
from sampan.cluster._pserver.model_shard import ModelShard, Update
from sampan.cluster._pserver.server_log import ServerLog
from sampan.cluster._rpc.message import Message, MessageError
from sampan.cluster._rpc.transport import error_name

# What a trainer is doing, in the words of the message for trainers that disagree.
_KINDS = {
    "begin": "begins a call of train",
    "step": "trains on a batch",
    "idle": "has ended its pass",
    "wait": "waits for values that a program has set",
    "gather": "merges a test",
    "done": "has ended its training",
    "failed": "has failed",
}
_MOST_ROUNDS_AHEAD = 16


@dataclass
class Entry:
    """One trainer's part in a round."""

    kind: str
    call: int = 0
    pass_number: int = 0
    edited: list[str] = field(default_factory=list)  # the parameters that its program has set
    update: Update | None = None
    note: Any = None  # what is gathered, or the failure's class and text
    arrived: float = field(default_factory=time.monotonic)

    @staticmethod
    def read(request: Message, model: ModelShard) -> "Entry":
        """Check what a trainer sent."""
        kind, edited = request.get("kind", str), request.get("edited", list)
        if kind not in _KINDS:
            raise MessageError(f"the kind of entry is {kind!r}, but must be one of {list(_KINDS)}")
        if not all(isinstance(name, str) and name in model.plan.shardings for name in edited):
            raise MessageError("the field 'edited' must name parameters of the model")
        update = model.read_update(request) if kind == "step" else None
        note = request.fields.get("note")
        if kind == "failed":
            note = request.get("error", str), request.get("text", str)
        return Entry(kind, request.count("call"), request.count("pass"), edited, update, note)


class Rounds:
    """The rounds of one job. The caller holds a lock, and does the waiting."""

    def __init__(self, model: ModelShard, trainers: int, log: ServerLog) -> None:
        self._model, self._log = model, log
        self._entered = [0] * trainers  # for each trainer, its rounds so far
        self._entries: dict[int, dict[int, Entry]] = {}
        self._decided = 0
        self._outcome: dict[str, Any] = {}  # of the latest round
        self._uncommitted: int | None = None

    def has_entered(self, trainer: int, number: int) -> bool:
        """Tell whether a request for this round is a repeat."""
        return number < self._entered[trainer]

    def enter(self, trainer: int, number: int, entry: Entry) -> bool:
        """Take a trainer's entry, and decide the rounds that it completes. Tell whether any."""
        if number > self._decided + _MOST_ROUNDS_AHEAD:
            raise MessageError(
                f"the request is for round {number}, but the job is at {self._decided}"
            )
        for missed in range(self._entered[trainer], number):
            lost = Entry("failed", note=("Error", "it was interrupted"))
            self._entries.setdefault(missed, {})[trainer] = lost
        self._entries.setdefault(number, {})[trainer] = entry
        self._entered[trainer] = number + 1
        before = self._decided
        while len(self._entries.get(self._decided, ())) == len(self._entered):
            entries = self._entries.pop(self._decided)
            self._uncommitted = None
            try:
                self._outcome = self._decide([entries[one] for one in sorted(entries)])
            except Error as error:
                self._outcome = {"error": error_name(error), "text": str(error)}
            self._decided += 1
        return self._decided > before

    def is_decided(self, number: int) -> bool:
        """Tell whether all trainers have entered a round."""
        return number < self._decided

    def missing(self, number: int) -> list[int]:
        """Return the trainers that a round still waits for."""
        return [trainer for trainer, count in enumerate(self._entered) if count <= number]

    def outcome(self, number: int) -> dict[str, Any]:
        """Return what a complete round came to."""
        if number != self._decided - 1:
            raise MessageError(f"round {number} is over; the job is at {self._decided}")
        return self._outcome

    def commit(self, number: int, norm: float) -> None:
        """Make a round's step, unless an earlier request already has."""
        if self._uncommitted == number:
            self._model.commit(norm)
            self._uncommitted = None
            self._log.note_step()

    def _decide(self, entries: list[Entry]) -> dict[str, Any]:
        kinds = {entry.kind for entry in entries}
        for trainer, entry in enumerate(entries):
            if entry.kind == "failed":
                error, text = entry.note
                return {"error": error, "text": f"trainer {trainer} stopped: {text}"}
        if len(kinds) > 1 and kinds not in ({"idle", "step"}, {"idle", "gather"}):
            doing = {entry.kind: trainer for trainer, entry in enumerate(entries)}
            told = ", while ".join(f"trainer {one} {_KINDS[kind]}" for kind, one in doing.items())
            raise Error(f"the trainers are out of step: {told}")
        if any(entry.edited for entry in entries):
            # Only now has every trainer read the old values. The first one's new values count.
            latest_first = reversed(list(enumerate(entries)))
            return {"writers": {name: one for one, entry in latest_first for name in entry.edited}}
        if "step" in kinds:
            return self._step(entries)
        if "gather" in kinds:
            return {"notes": [entry.note for entry in entries if entry.kind == "gather"]}
        if "begin" in kinds:
            self._model.begin_training(entries[0].call)
        elif "idle" in kinds:
            self._model.end_pass(entries[0].call, entries[0].pass_number)
        return {"ended": True}

    def _step(self, entries: list[Entry]) -> dict[str, Any]:
        self._log.note_arrivals({i: one.arrived for i, one in enumerate(entries) if one.update})
        norm = self._model.check([entry.update for entry in entries if entry.update])
        if self._model.plan.shards > 1:
            self._uncommitted = self._decided
        else:
            self._model.commit(norm)
            self._log.note_step()
        return {"norm": norm}
