"""One server of a job, which runs its share of the update ops on the trainers' mean gradients.

In a synchronous job a step is a round. With several servers it takes two calls: `step` computes
the update, and only if every server could does `pull` commit it.
"""

import dataclasses
import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan import _core
from sampan._errors import ArgumentValueError, Error
from sampan._runtime import flags
from sampan.cluster._pserver.server_jobs import name_trainers
from sampan.cluster._pserver.shard_service import POLL_SECONDS, SERVICE
from sampan.cluster._rpc.log import say
from sampan.cluster._rpc.message import Message, MessageError
from sampan.cluster._rpc.security import Listening, Tls
from sampan.cluster._rpc.transport import Server
from sampan.legacy.fluid._run import runs
from sampan.legacy.fluid._run.scope import Scope
from sampan.legacy.fluid._run.value import Value
from sampan.legacy.fluid.framework import Program
from sampan.legacy.fluid.transpiler._job import Arrays, Job, received, some_rows, whole


@dataclasses.dataclass
class _Trainer:
    session: str = ""
    is_awaited: bool = True
    has_finished: bool = False
    round: int = -1  # the latest that it has entered
    gradients: dict[str, Value] | None = None
    pulled: Any = None  # the round of its latest pull
    # For the tables of which it lacks only some rows, their ids.
    changed_rows: dict[str, NDArray[Any]] = dataclasses.field(default_factory=dict)


class Service:
    """The requests that a server answers. Its values are those of the scope."""

    def __init__(self, job: Job, index: int, updates: Program, scope: Scope) -> None:
        self._job, self._index, self._updates, self._scope = job, index, updates, scope
        self._shard, self._digest = job.shards[index], job.digest
        self._trainers = [_Trainer() for _ in range(job.trainers)]
        self._changed = threading.Condition()  # its lock guards all the rest
        self._decided = -1  # the latest round
        self._outcome: dict[str, Value] | Error = {}  # its writes, until they are committed
        actions = {"join": self._join, "step": self._step, "pull": self._pull, "leave": self._leave}
        self.handlers = {
            f"fluid_{name}": functools.partial(self._locked, x) for name, x in actions.items()
        }

    def wait_for_end(self) -> None:
        """Return when all trainers have finished."""
        with self._changed:
            while not all(trainer.has_finished for trainer in self._trainers):
                self._changed.wait(0.5)  # a signal that reaches another thread does not end a wait

    def _locked(self, action: Callable[[_Trainer, Message], Message], request: Message) -> Message:
        if (request.get("plan", str), request.count("shard")) != (self._digest, self._index):
            raise MessageError(
                "this trainer's parameters, servers, number of trainers or sync_mode differ from "
                "the server's; all processes must transpile one program alike"
            )
        trainer = self._trainers[request.count("trainer", self._job.trainers)]
        with self._changed:
            if action != self._join and trainer.session != request.get("session", str):
                raise MessageError(
                    "it does not know this trainer: the server was restarted, or another process "
                    "has joined with the same trainer_id"
                )
            try:
                return action(trainer, request)
            finally:
                self._changed.notify_all()

    def _join(self, trainer: _Trainer, request: Message) -> Message:
        trainer.session, trainer.gradients = request.get("session", str), None
        trainer.is_awaited, trainer.has_finished, trainer.round = True, False, self._decided
        trainer.changed_rows = {}
        return Message({"round": self._decided + 1})

    def _leave(self, trainer: _Trainer, request: Message) -> Message:
        trainer.is_awaited, trainer.has_finished = False, request.get("finished", bool)
        if not trainer.has_finished:
            say(
                f"Trainer {request.count('trainer')} has ended without Executor.close(); serving on"
            )
        self._decide_round()
        return Message()

    def _step(self, trainer: _Trainer, request: Message) -> Message:
        number = request.count("round")
        if number > trainer.round:  # or else the request is a repeat
            gradients = {
                x: received(request.arrays, x, shape) for x, shape in self._shard.gradients.items()
            }
            if not self._job.is_synchronous:
                self._commit(self._update([gradients]))
            trainer.round, trainer.gradients = number, gradients
            self._decide_round()
        if self._job.is_synchronous:
            self._changed.notify_all()
            if not self._changed.wait_for(lambda: self._decided >= number, POLL_SECONDS):
                return Message(
                    {"waiting": f"{name_trainers(self._missing(number))} to send gradients"}
                )
            if isinstance(self._outcome, Error):
                raise type(self._outcome)(*self._outcome.args)
        return self._pull(trainer, request) if request.fields.get("pull") else Message()

    def _missing(self, number: int) -> list[int]:
        return [i for i, x in enumerate(self._trainers) if x.is_awaited and x.round < number]

    def _decide_round(self) -> None:
        """A trainer that has already entered a later round takes no part in this one."""
        entered = [x for x in self._trainers if x.round > self._decided and x.gradients is not None]
        number = min((x.round for x in entered), default=None)
        if number is None or not self._job.is_synchronous or self._missing(number):
            return
        self._decided = number
        try:
            self._outcome = self._update([x.gradients or {} for x in entered if x.round == number])
        except Error as error:
            self._outcome = error

    def _update(self, gradients: list[dict[str, Value]]) -> dict[str, Value]:
        means = {
            name: first.like(_core.mean_of([one[name].reals() for one in gradients], None))
            for name, first in gradients[0].items()
        }
        return runs.evaluate(
            self._updates, runs.new_context(self._updates, self._scope), means, ()
        )[1]

    def _commit(self, writes: dict[str, Value]) -> None:
        for name, value in writes.items():
            for trainer in self._trainers:
                known = trainer.changed_rows.pop(name, None)
                if value.new_rows and known is not None:
                    trainer.changed_rows[name] = np.union1d(known, value.new_rows[0].ids())
        self._scope.commit(writes)

    def _pull(self, trainer: _Trainer, request: Message) -> Message:
        """Return the parameters; of a table, only the rows that changed since the last pull."""
        if request.fields.get("round") == self._decided and isinstance(self._outcome, dict):
            self._commit(self._outcome)
            self._outcome = {}
        arrays: Arrays = {}
        for name, shape in self._shard.parameters.items():
            value, ids = self._scope.values[name], trainer.changed_rows.get(name)
            # A request that is sent again may have lost its first answer.
            if (
                ids is None
                or name in request.get("whole", list)
                or trainer.pulled == request.fields.get("round")
            ):
                arrays |= whole(name, value)
            else:
                arrays |= some_rows(name, ids, value.reals().view().reshape(shape)[ids])
        trainer.pulled = request.fields.get("round")
        trainer.changed_rows = {
            x: np.zeros(0, np.int64)
            for x, shape in self._shard.parameters.items()
            if len(shape) == 2
        }
        return Message({}, arrays)


def _listening(host: str) -> Listening:
    tls = Tls.find()
    hosts = Listening.choose(host, insecure=True).hosts
    try:
        return Listening.choose(",".join(hosts), None, flags.get("insecure"), tls)
    except ArgumentValueError:
        raise ArgumentValueError(
            f"the endpoint's host {host} is beyond loopback, so anyone who can reach it could read "
            "and change the parameters; name certificates with SAMPAN_TLS_CERT, SAMPAN_TLS_KEY and "
            "SAMPAN_TLS_CA, or set PADDLE_INIT_INSECURE=1 on a network that you trust"
        ) from None


def serve(job: Job, index: int, updates: Program, scope: Scope) -> None:
    """Answer at the shard's endpoint until all trainers have finished."""
    host, _, port = job.endpoints[index].rpartition(":")
    service = Service(job, index, updates, scope)
    server = Server(
        SERVICE, service.handlers, _listening(host), int(port), 4 * job.trainers + 16
    ).start()
    say(f"serving on {server.address}; trainers: {job.trainers}")
    try:
        service.wait_for_end()
    finally:
        server.stop(grace=1)
