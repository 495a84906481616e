"""The requests that one shard of a parameter server answers."""

import functools
import math
import threading
import time
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from sampan._errors import Error, FormatError
from sampan._runtime.network import REAL
from sampan.cluster._pserver import table_files
from sampan.cluster._pserver.model_shard import ModelShard
from sampan.cluster._pserver.rounds import Entry, Rounds
from sampan.cluster._pserver.server_jobs import OTHER_MODEL, Rendezvous, ServerJob, name_trainers
from sampan.cluster._pserver.server_settings import ServerSettings
from sampan.cluster._pserver.shard_plan import Plan
from sampan.cluster._rpc.message import CHUNK_BYTES, Message, MessageError, decode, encode
from sampan.cluster._rpc.transport import Handler, UnreachableError

SERVICE = "pserver"
# After this long a request that waits is answered with what it waits for, and is sent again.
POLL_SECONDS = 5.0

_SNAPSHOT_VERSION = 1
_MAX_SESSION_LENGTH = 64

_Action = Callable[[ServerJob, ModelShard, Message], Message | None]


class ShardService:
    """One shard, which learns its model from its trainers.

    With an `index` it serves one asynchronous job for ever, to any trainers that come. Without, it
    serves job after job, each of `settings.trainers` numbered trainers.
    """

    def __init__(
        self,
        settings: ServerSettings,
        index: int | None = None,
        on_initialised: Callable[[], object] | None = None,
    ) -> None:
        self.index = index
        self._settings, self._on_initialised = settings, on_initialised
        self._lock = threading.RLock()  # it guards all the rest
        self._changed = threading.Condition(self._lock)
        self._rendezvous, self._open_job = Rendezvous(settings), ServerJob(settings)
        self._closed = False
        self._first_saves = 0  # under way; until they end, a crash would leave the server blank
        self._last_request = time.monotonic()
        actions: dict[str, _Action] = {
            "write": self._write,
            "draw": lambda job, model, request: model.draw(request),
            "load": lambda job, model, request: table_files.load(model, self._folder(request)),
            "save": lambda job, model, request: table_files.save(model, self._folder(request)),
            "fetch": lambda job, model, request: None,
            "rows": self._rows,
            "read": self._read,
            "enter": self._enter,
            "measure": self._measure,
            "push": self._push,
            "begin": lambda job, model, request: model.begin_training(request.count("call")),
            "end_pass": self._end_pass,
            "catch_up": lambda job, model, request: model.catch_up(),
        }
        locked: dict[str, Handler] = {
            "join": self._join,
            "status": self._status,
            "create": self._create,
            "leave": self._leave,
            **{name: functools.partial(self._act, action) for name, action in actions.items()},
        }
        self.handlers: dict[str, Handler] = {
            "finish": self._finish,
            **{name: functools.partial(self._locked, one) for name, one in locked.items()},
        }

    @property
    def initialised(self) -> bool:
        """Whether the job of a server with an index has its model."""
        return self._open_job.model is not None

    def snapshot(self, stream: IO[bytes]) -> None:
        """Write the state of an initialised server with an index. Requests wait meanwhile."""
        with self._changed:
            job = self._open_job
            if job.model is None:
                raise Error("a server that is not initialised has nothing to save")
            saved = job.model.save()
            saved.fields |= {"version": _SNAPSHOT_VERSION, "applied": job.applied}
            for chunk in encode(saved):
                stream.write(chunk)

    def restore(self, stream: IO[bytes]) -> None:
        """Take over a snapshot, which is all that is left of the stream. Raises FormatError."""
        job = ServerJob(self._settings)
        try:
            saved = decode(iter(lambda: stream.read(CHUNK_BYTES), b""), 1 << 50)
            if (version := saved.get("version", int)) != _SNAPSHOT_VERSION:
                raise MessageError(f"its version is {version}, and only 1 can be read")
            applied = Message(saved.get("applied", dict))
            job.applied.update((session, applied.count(session)) for session in applied.fields)
            job.begin(ModelShard.restore(saved))
        except (ValueError, MemoryError) as error:
            raise FormatError(f"the server's saved state cannot be used: {error}") from None
        with self._changed:
            self._open_job = job

    def stragglers(self) -> tuple[list[int], float]:
        """Return the trainers that have not left, and the seconds since any request."""
        with self._changed:
            job = self._rendezvous.latest
            staying = [] if job is None else set(range(self._settings.trainers)) - job.gone.keys()
            return sorted(staying), time.monotonic() - self._last_request

    def close(self) -> None:
        """End all waits, and answer no more."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _locked(self, handler: Handler, request: Message) -> Message:
        if len(request.get("session", str)) > _MAX_SESSION_LENGTH:
            raise MessageError(f"a session's name has at most {_MAX_SESSION_LENGTH} characters")
        shard = request.count("shard")
        if self.index is not None and shard != self.index:
            raise UnreachableError(f"it is server {self.index}, and not {shard}")
        with self._lock:
            self._last_request = time.monotonic()
            self._require_open()
            return handler(request)

    def _require_open(self) -> None:
        if self._closed:
            raise UnreachableError("it is stopping")

    def _wait(self, condition: Callable[[], object]) -> None:
        self._changed.wait_for(lambda: self._closed or condition(), POLL_SECONDS)
        self._require_open()

    def _job_of(self, request: Message) -> ServerJob:
        session = request.get("session", str)
        job = self._open_job if self.index is not None else self._rendezvous.job_of(session)
        if job.model is not None:
            if job.model.plan.digest != request.get("plan", str):
                raise MessageError(OTHER_MODEL)
            if job.model.shard != request.count("shard"):
                raise MessageError(
                    f"it holds shard {job.model.shard}, not {request.count('shard')}; all trainers "
                    "must list the same servers in the same order"
                )
        return job

    def _join(self, request: Message) -> Message:
        if self.index is not None:
            raise MessageError("it is a fault-tolerant server; name it in SGD(pserver_spec=...)")
        session = request.get("session", str)
        self._rendezvous.apply(request)
        self._changed.notify_all()
        self._wait(lambda: not self._rendezvous.is_waiting(session))
        reply = self._rendezvous.withdraw(session)
        if reply.get("digest", request.fields["plan"]) != request.fields["plan"]:
            raise MessageError(OTHER_MODEL)
        return Message(reply)

    def _leave(self, request: Message) -> Message:
        job = self._job_of(request)
        if job.members is not None:
            job.gone.setdefault(job.members[request.get("session", str)], "has left the job")
            self._changed.notify_all()
        return Message()

    def _status(self, request: Message) -> Message:
        job = self._job_of(request)
        if job.model is None and request.fields.get("wait"):
            self._wait(lambda: job.model is not None or 0 in job.gone)
            if job.model is None and 0 in job.gone:
                raise Error(f"trainer 0 {job.gone[0]} before it initialised the parameters")
            if job.model is None:
                return Message({"waiting": "the first trainer to initialise the parameters"})
        self._wait(lambda: not self._first_saves)
        if self._first_saves:
            return Message({"waiting": "a server to save its first checkpoint"})
        trained = job.model is not None and job.model.batches() > 0
        return Message({"initialised": job.model is not None, "trained": trained})

    def _create(self, request: Message) -> Message:
        job, session = self._job_of(request), request.get("session", str)
        if job.model is None and request.count("number") > job.applied.get(session, -1):
            plan = Plan.read(request.get("model", dict))
            shard = request.count("shard", plan.shards)
            if not request.fields.get("reads_tables"):  # of the job before
                self._rendezvous.keep_only(job)
            job.draft = session, ModelShard(plan, shard)
            job.note_applied(session, request.count("number"))
        return Message({"initialised": job.model is not None})

    def _finish(self, request: Message) -> Message:
        def finish(request: Message) -> Message:
            job = self._job_of(request)
            if job.model is None:
                if job.draft is None or job.draft[0] != request.get("session", str):
                    return Message({"blank": True})
                job.draft[1].finish(request.count("call"))
                job.begin(job.draft[1])
                self._rendezvous.keep_only(job)
                self._changed.notify_all()
            self._first_saves += self._on_initialised is not None
            return Message()

        reply = self._locked(finish, request)
        if self._on_initialised is not None and not reply.fields:
            try:
                self._on_initialised()
            finally:
                with self._changed:
                    self._first_saves -= 1
                    self._changed.notify_all()
        return reply

    def _act(self, action: _Action, request: Message) -> Message:
        """Run an action, unless its request has a number that shows it to be a repeat."""
        job, session, model = self._job_of(request), request.get("session", str), None
        if not request.fields.get("draft"):
            model = job.model
        elif job.draft is not None and job.draft[0] == session:
            model = job.draft[1]
        if model is None:
            return Message({"blank": True})
        if "commit" in request.fields:
            step = Message(request.get("commit", dict))
            _membership(job, session)[0].commit(step.count("round"), _norm(step))
        number = request.count("number") if "number" in request.fields else None
        reply = None
        if number is None or number > job.applied.get(session, -1):
            reply = action(job, model, request)
            if number is not None:
                job.note_applied(session, number)
        reply = reply or Message()
        if (pull := request.fields.get("pull")) and "waiting" not in reply.fields:
            reply.arrays |= model.dense_values(static_too=pull == "all")
            job.note_synchronised(session)
        reply.fields["batches"] = model.batches()
        return reply

    def _folder(self, request: Message) -> str:
        return table_files.confined(request.get("folder", str), self._settings.folders)

    def _write(self, job: ServerJob, model: ModelShard, request: Message) -> None:
        name, first = request.get("name", str), request.count("first")
        if "kept" in request.arrays:
            model.write_mask(name, first, request.array("kept", np.uint8))
        else:
            model.write(name, first, request.array("values", REAL))

    def _rows(self, job: ServerJob, model: ModelShard, request: Message) -> Message:
        rows = model.rows(request.get("name", str), request.array("rows", np.int64))
        return Message({}, {"values": rows})

    def _read(self, job: ServerJob, model: ModelShard, request: Message) -> Message:
        name, begin, end = request.get("name", str), request.count("begin"), request.count("end")
        return Message({}, {"values": model.read(name, begin, end, request.get("saved", bool))})

    def _enter(self, job: ServerJob, model: ModelShard, request: Message) -> Message | None:
        session, number = request.get("session", str), request.count("round")
        rounds, trainer = _membership(job, session)
        is_new = not rounds.has_entered(trainer, number)
        if is_new and rounds.enter(trainer, number, Entry.read(request, model)):
            self._changed.notify_all()
        if request.fields.get("kind") in ("done", "failed"):
            return None

        def gone() -> list[int]:
            return [one for one in job.gone if not rounds.has_entered(one, number)]

        self._wait(lambda: rounds.is_decided(number) or gone())
        self._rendezvous.job_of(session)
        if rounds.is_decided(number):
            return Message(dict(rounds.outcome(number)))
        if left := sorted(gone()):
            raise Error(f"trainer {left[0]} {job.gone[left[0]]}, so training cannot go on")
        missing = name_trainers(rounds.missing(number))
        return Message({"waiting": f"{missing} to come to the barrier"})

    def _measure(self, job: ServerJob, model: ModelShard, request: Message) -> Message:
        return Message({"norm": model.check([model.read_update(request)])})

    def _push(self, job: ServerJob, model: ModelShard, request: Message) -> None:
        request.count("number")  # without one, a repeat would be applied again
        job.push(model, request.get("session", str), model.read_update(request), _norm(request))

    def _end_pass(self, job: ServerJob, model: ModelShard, request: Message) -> None:
        model.end_pass(request.count("call"), request.count("pass"))


def _membership(job: ServerJob, session: str) -> tuple[Rounds, int]:
    if job.rounds is None or job.members is None:
        raise MessageError("a fault-tolerant server has no barrier at which trainers could meet")
    return job.rounds, job.members[session]


def _norm(request: Message) -> Any:
    norm = request.get("norm", float)
    if not 0 <= norm < math.inf:
        raise MessageError(f"the gradients' norm is {norm}, but must be a finite number, 0 or more")
    return norm
