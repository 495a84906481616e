"""The master's state and history in etcd. A change writes a few small keys, even in a huge job."""

import dataclasses
import json
import zlib
from collections.abc import Iterator
from typing import Any

from sampan._errors import FormatError
from sampan.cluster._etcd.client import Etcd
from sampan.cluster._etcd.lease import Lease
from sampan.cluster._master.task_plan import TaskPlan
from sampan.cluster._master.task_queue import Event, OpenTask, Progress, TaskQueue

LOCK = "/master/lock"
ADDRESS = "/master/addr"
_STATE = "/master/state"
_DATASET = "/master/dataset/"
_OPEN = "/master/open/"
_HISTORY = "/master/history/"

_VERSION = 1
_PART_BYTES = 512 << 10  # etcd takes requests of up to 1.5 MiB
_HISTORY_EVENTS = 200_000


def history(etcd: Etcd) -> Iterator[Event]:
    """Yield the events that are kept, oldest first."""
    for name, value in etcd.items(_HISTORY):
        try:
            yield json.loads(value)
        except ValueError:
            raise FormatError(f"{_HISTORY}{name} in etcd is not an event of a master") from None


class MasterStore:
    """Writes only while `lease` holds the master's lock, and raises LeaseLostError otherwise."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._stored: bytes | None = None
        self._state: dict[str, Any] = {"version": _VERSION, "writes": 0, "dataset_parts": 0}

    def load(self) -> tuple[TaskPlan | None, Progress, list[OpenTask]]:
        """Return what the masters before this one stored."""
        try:
            return self._lease.wait_for("etcd", self._read)
        except (ValueError, TypeError, KeyError, zlib.error) as error:
            raise FormatError(
                f"the state under /master/ in etcd is damaged, or not of this Sampan ({error!r}); "
                "delete those keys to begin the job again"
            ) from None

    def save_plan(self, plan: TaskPlan, progress: Progress) -> None:
        """Store the data set. It counts only once all of it is there."""
        data = zlib.compress(_json([plan.shards, plan.chunks_per_task]))
        starts = range(0, len(data), _PART_BYTES)
        for part, start in enumerate(starts):
            self._write({f"{_DATASET}{part}": data[start : start + _PART_BYTES]})
        self._write({}, dataset_parts=len(starts), progress=dataclasses.asdict(progress))

    def save(self, queue: TaskQueue, events: list[Event]) -> None:
        """Store what these events changed, and the events, in one transaction."""
        values: dict[str, bytes | None] = {}
        for event in events:
            values[f"{_HISTORY}{event['number']:012}"] = _json(event)
            if event["number"] >= _HISTORY_EVENTS:
                values[f"{_HISTORY}{event['number'] - _HISTORY_EVENTS:012}"] = None
            if "task" in event:
                entry = queue.open.get(event["task"])
                stored = None if entry is None else _json(dataclasses.asdict(entry))
                values[f"{_OPEN}{event['task']}"] = stored
        self._write(values, progress=dataclasses.asdict(queue.progress))

    def _read(self) -> tuple[TaskPlan | None, Progress, list[OpenTask]]:
        etcd = self._lease.etcd
        self._stored = etcd.get(_STATE)
        if self._stored is not None:
            self._state = json.loads(self._stored)
        if self._state["version"] != _VERSION:
            raise ValueError(f"version {self._state['version']}")
        plan = None
        if parts := self._state["dataset_parts"]:
            data = b"".join(etcd.get(f"{_DATASET}{part}") or b"" for part in range(parts))
            plan = TaskPlan(*json.loads(zlib.decompress(data)))
        if self._stored is None and (stale := next(etcd.items(_OPEN, 1), None)):
            raise ValueError(f"{_OPEN}{stale[0]} without {_STATE}")
        open_tasks = [OpenTask(**json.loads(value)) for _, value in etcd.items(_OPEN)]
        return plan, Progress(**self._state.get("progress", {})), open_tasks

    def _write(self, values: dict[str, bytes | None], **changes: Any) -> None:
        state = self._state | changes | {"writes": self._state["writes"] + 1}
        text = _json(state)
        self._lease.advance(LOCK, _STATE, self._stored, values | {_STATE: text})
        self._state, self._stored = state, text


def _json(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()
