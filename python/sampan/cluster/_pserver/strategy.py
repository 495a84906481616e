"""Training through parameter servers: what all modes share, and the asynchronous one."""

import functools
import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from sampan import _core
from sampan._errors import ArgumentValueError, NumericError
from sampan._formats.archive import Read
from sampan._runtime import flags
from sampan._runtime.network import REAL
from sampan._step.checkpoints import Checkpointer, Folder
from sampan._step.strategy import Strategy, TrainingState, rate_at
from sampan.cluster._pserver import server_settings
from sampan.cluster._pserver.remote_model import RemoteModel, Requests, Statistics
from sampan.cluster._pserver.server_group import ServerGroup
from sampan.cluster._pserver.shard_plan import Plan
from sampan.cluster._pserver.sparse_balance import BalanceCheck

# Given a function that lists the shards with no model, and one that initialises some, it returns
# once all have a model.
Elect = Callable[[Callable[[], list[int]], Callable[[list[int]], None]], None]


def make_plan(state: TrainingState, dense: range | list[int], sparse: list[int]) -> Plan:
    """Partition a trainer's model over these shards, by the flags."""
    blocks = map(
        server_settings.number, ("parameter_block_size", "parameter_block_size_for_sparse")
    )
    records = state.network.description["parameters"]
    return Plan.make(records, state.settings, dense, sparse, *blocks)


def open_strategy(state: TrainingState, group: ServerGroup, elect: Elect) -> "ServerStrategy":
    """Return the strategy for servers that have an index, and take any trainers that come."""
    return ServerStrategy(state, group, make_plan(state, range(group.count), []), elect)


class AccumulatedGradients:
    """The sum of the batches since the last update was sent."""

    def __init__(self) -> None:
        self.gradients: dict[str, _core.Value] = {}
        self.statistics: Statistics = {}
        self.samples = self.batches = 0

    def plus(self, step: _core.TrainingStep) -> "AccumulatedGradients":
        total = AccumulatedGradients()
        total.gradients, total.statistics = dict(self.gradients), dict(self.statistics)
        total.samples, total.batches = self.samples + step.samples, self.batches + 1
        for name, gradient in step.gradients().items():
            before = self.gradients.get(name)
            total.gradients[name] = _core.Value.sum([before, gradient]) if before else gradient
        for name, fraction, observed in _core.statistic_steps(step):
            keep, add = total.statistics.get(name, (1.0, np.zeros((), REAL)))
            add = (fraction * add + (1 - fraction) * observed.items()).astype(REAL)
            total.statistics[name] = fraction * keep, add
        return total


class ServerStrategy(Strategy):
    """Asynchronous training: the servers apply each update as it arrives."""

    has_peers = True

    def __init__(self, state: TrainingState, group: ServerGroup, plan: Plan, elect: Elect) -> None:
        super().__init__(state)
        self.group = group
        self._model, self._elect = RemoteModel(state.values, plan, group), elect
        self.tables = self._model.tables
        if flags.get("loadsave_parameters_in_pserver") and not self.tables:
            raise ArgumentValueError(
                "loadsave_parameters_in_pserver is set, but no parameter has sparse_update"
            )
        self._send_every = int(state.settings.get("num_batches_per_send_parameter", 1))
        self._get_every = int(state.settings.get("num_batches_per_get_parameter", 1))
        balance = server_settings.balance_flags()
        self._balance = BalanceCheck(balance) if balance else None
        self._unsent, self._since_pull = AccumulatedGradients(), 0
        self._call, self._passes = -1, 0  # the call of `train`, and the passes that it has ended

    def begin_training(self, resumes: bool) -> None:
        """See that the servers have a model, and take over its values."""
        self._unsent, self._since_pull, self._passes = AccumulatedGradients(), 0, 0
        self._call += 1
        if not self._model.attached:
            self._connect()
            self._model.attach()
        self._begin()

    def update(self, step: _core.TrainingStep, total: _core.MetricAccumulator) -> None:
        """Send a step's gradients and fetch the new values, whichever of the two is due."""
        self.core.check_statistics(step)
        unsent, pulls = self._unsent.plus(step), self._since_pull + 1 >= self._get_every
        sends, replies = unsent.batches >= self._send_every, None
        try:
            if sends:
                replies = self._send(unsent, pulls)
            else:
                _finite_norm(unsent, exact=False)
        except NumericError as error:
            _core.refuse_step(self.core, step, str(error))
        self._unsent = AccumulatedGradients() if sends else unsent
        self._since_pull = 0 if pulls else self._since_pull + 1
        if statistics := step.statistics():
            self._model.edited()  # before the commit's own writes hide the program's
        self.core.commit_statistics(step, total)
        self._model.note_own_writes(statistics)
        if replies is not None:
            self._model.take(replies)
        elif pulls:
            self._model.pull()

    def end_pass(self, pass_id: int) -> None:
        """Send what is left of a pass, and fetch the values at its end."""
        unsent, self._unsent, self._since_pull = self._unsent, AccumulatedGradients(), 0
        if unsent.batches:
            self._model.take(self._send(unsent, pulls=False))
        self._model.take(self._end_pass())
        self._passes += 1

    def fetch(self, name: str | None) -> None:
        """Bring the dense values up to date. Tables are fetched as they are read."""
        if self._model.attached and name not in self.tables:
            self._model.pull()

    def live_reader(self, name: str) -> Read | None:
        """Return a function that fetches a table in parts."""
        if name in self.tables and self._is_on_servers(name):
            return functools.partial(self._model.read, name, saved=False)
        return None

    def before_save(self) -> None:
        """Have the servers apply pending decay."""
        if self._model.attached and self.tables:
            self.group.ask("catch_up", self.group.to_all())

    def saved_part(self, name: str, begin: int, count: int) -> Any:
        """Fetch elements of a parameter as they are saved."""
        if self._is_on_servers(name):
            return self._model.read(name, begin, count, saved=True)
        return super().saved_part(name, begin, count)

    def save_tables(self, folder: str) -> None:
        """Have the servers save the sparse tables, in a folder as they see it."""
        if not self._model.attached:
            raise ArgumentValueError("the servers have no tables to save before training begins")
        self.group.ask("save", self.group.to_all(folder=folder))

    def load_tables(self, folder: str) -> None:
        """Have the servers load the sparse tables: now, or else when they are initialised."""
        if self._model.attached:
            self.group.change("load", self.group.to_all(folder=folder))
        else:
            self._model.folder_to_load = folder

    def checkpoints(self, path: str, checkpointer: Checkpointer) -> Folder:
        """Refuse: the optimizer's state is not in this process."""
        self.refuse_checkpoint("checkpoint_dir")

    def refuse_checkpoint(self, what: str) -> NoReturn:
        """Raise the error for a trainer's own checkpoint."""
        raise ArgumentValueError(
            f"SGD: {what} cannot be used with parameter servers, which hold the optimizer's state. "
            "Save with save_parameter_to_tar, or use fault-tolerant servers, which keep checkpoints"
        )

    def _is_on_servers(self, name: str) -> bool:
        model = self._model
        return model.attached and name in model.plan.shardings and name not in model.edited()

    def _connect(self) -> None:
        model = self._model
        self._elect(model.blank_shards, lambda shards: model.initialise(shards, self._call))

    def _begin(self) -> None:
        self._upload_edits()
        self._model.take(self.group.ask("begin", self.group.to_all(call=self._call, pull="all")))

    def _end_pass(self) -> Requests:
        self._upload_edits()
        position = {"call": self._call, "pass": self._passes}
        return self.group.ask("end_pass", self.group.to_all(**position, pull="moving"))

    def _send(self, unsent: AccumulatedGradients, pulls: bool) -> Requests:
        requests = self._model.split(unsent.gradients, unsent.statistics)
        if self._balance is not None:
            self._balance.note(requests)
        rate = rate_at(self.state.rate_function, self._model.batches)
        for request in requests.values():
            request.fields |= {"samples": unsent.samples, "rate": rate}
        return self._step(unsent, requests, "moving" if pulls else None)

    def _step(self, unsent: AccumulatedGradients, requests: Requests, pull: str | None) -> Requests:
        # Each shard acts alone, so what concerns the whole gradient is settled first.
        plan = self._model.plan
        clips = bool(plan.settings.get("clip_norm")) and plan.shards > 1
        norm = _finite_norm(unsent, exact=clips)
        self._upload_edits()
        if clips and any(sharding.is_pruned for sharding in plan.shardings.values()):
            replies = self.group.ask("measure", requests)  # only the servers have the masks
            norm = math.hypot(*(reply.get("norm", float) for reply in replies.values()))
        for request in requests.values():
            request.fields |= {"norm": norm if clips else 0, "pull": pull}
        return self.group.change("push", requests)

    def _upload_edits(self) -> None:
        if edited := self._model.edited():
            self._model.upload(edited)
            self._model.forget_edits(edited)


def _finite_norm(unsent: AccumulatedGradients, exact: bool) -> float:
    norms = {name: _core.gradient_norm(one, exact) for name, one in unsent.gradients.items()}
    for name, norm in norms.items():
        if not math.isfinite(norm):
            raise NumericError(f"the gradient of parameter {name!r} is not finite")
    return math.hypot(*norms.values())
