"""A trainer's side of a job."""

import atexit

import numpy as np

from sampan._errors import ModelError, warn_once
from sampan.cluster._pserver.server_group import ServerGroup, server_timeout
from sampan.cluster._rpc.message import Message
from sampan.legacy.fluid._run.context import Context
from sampan.legacy.fluid._run.value import Value
from sampan.legacy.fluid.transpiler._job import Job, received, whole


class Connection:
    """Dials at its first use. Its two calls are the functions of a trainer's ops.

    Attributes:
        parameters: The names of what both calls return.
        gradients: The names of what `step` sends.
    """

    def __init__(self, job: Job, trainer: int) -> None:
        self._job, self._trainer = job, trainer
        self._shapes = {name: x for shard in job.shards for name, x in shard.parameters.items()}
        self.parameters = list(self._shapes)
        self.gradients = [name for shard in job.shards for name in shard.gradients]
        self._group: ServerGroup | None = None
        self._round = 0
        self._latest: dict[str, Value] = {}  # what the servers gave last
        self._has_finished = False

    def start(self, context: Context, _: list[Value]) -> list[Value]:
        """Wait for the servers, and return their parameters."""
        group = self._joined(context)
        requests = group.to_all(trainer=self._trainer, pull=True, whole=self.parameters)
        return self._taken(group.ask("fluid_pull", requests), {})

    def step(self, context: Context, values: list[Value]) -> list[Value]:
        """Take the gradients and then the parameters, and return the updated parameters."""
        group = self._joined(context)
        given = dict(zip([*self.gradients, *self.parameters], values, strict=True))
        stale = [name for name in self.parameters if given[name] is not self._latest.get(name)]
        for name in self._latest.keys() & stale:
            if not np.array_equal(given[name].array(), self._latest[name].array()):
                warn_once(
                    "A trainer has set or loaded parameters, but the servers' values replace them. "
                    "Load them in the servers, after their startup programs"
                )
        fields = {"trainer": self._trainer, "round": self._round, "whole": stale}
        self._round += 1
        commits_at_once = group.count == 1 or not self._job.is_synchronous
        requests = group.to_all(pull=commits_at_once, **fields)
        for request, shard in zip(requests.values(), self._job.shards, strict=True):
            for name in shard.gradients:
                request.arrays |= whole(name, given[name])
        self._latest = {}  # if the call fails, nothing is known of the servers' values
        replies = group.ask("fluid_step", requests)
        if not commits_at_once:
            replies = group.ask("fluid_pull", group.to_all(pull=True, **fields))
        return self._taken(replies, given)

    def close(self, has_finished: bool = True) -> None:
        """Leave the job, so that nobody waits for this trainer."""
        if self._group is not None and not self._has_finished:
            self._has_finished = True
            atexit.unregister(self.close)
            self._group.try_once(
                "fluid_leave", self._group.to_all(trainer=self._trainer, finished=has_finished)
            )

    def _joined(self, context: Context) -> ServerGroup:
        if self._has_finished:
            raise ModelError("this trainer has left its servers, by Executor.close()")
        if self._group is None:
            job = self._job
            group = ServerGroup(len(job.shards), job.endpoints.__getitem__, server_timeout())
            group.digest = job.digest
            replies = group.ask("fluid_join", group.to_all(trainer=self._trainer))
            self._group, self._round = (
                group,
                max(reply.count("round") for reply in replies.values()),
            )
            atexit.register(self.close, has_finished=False)
        if context.connections is not None:
            context.connections.add(self)
        return self._group

    def _taken(self, replies: dict[int, Message], before: dict[str, Value]) -> list[Value]:
        arrays = {key: array for reply in replies.values() for key, array in reply.arrays.items()}
        values = {name: received(arrays, name, shape) for name, shape in self._shapes.items()}
        for name, value in values.items():
            if value.form.is_row_set:
                values[name] = before[name].with_new_rows(value.reals(), value.reals())
        self._latest = values
        return list(values.values())
