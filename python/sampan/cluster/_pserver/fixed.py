"""Fixed mode: numbered trainers and a list of servers, synchronous unless asked otherwise."""

import math
from collections.abc import Callable
from typing import Any

from sampan import _core
from sampan._errors import ArgumentValueError, Error
from sampan._runtime import flags, ranks
from sampan._step.strategy import TrainingState, merged_metrics
from sampan.cluster._pserver import server_process, server_settings
from sampan.cluster._pserver.remote_model import Requests
from sampan.cluster._pserver.server_group import ServerGroup, server_timeout
from sampan.cluster._pserver.sparse_balance import BalanceCheck
from sampan.cluster._pserver.strategy import AccumulatedGradients, ServerStrategy, make_plan
from sampan.cluster._rpc.message import Message
from sampan.cluster._rpc.security import join_address
from sampan.cluster._rpc.transport import error_class, error_name


def connect(state: TrainingState) -> "FixedStrategy":
    """Return the strategy with the servers that the flags name. It dials when training begins."""
    dense_ports, sparse_ports = server_settings.ports()
    hosts = _hosts(flags.get("pservers"))
    dense, sparse = (
        [join_address(host, port) for host in hosts for port in ports]
        for ports in (dense_ports, sparse_ports)
    )
    if not any(one.get("sparse_update") for one in state.network.description["parameters"]):
        sparse = []
    addresses = dense + sparse
    options = server_settings.socket_options()
    group = ServerGroup(len(addresses), addresses.__getitem__, server_timeout(), options)
    strategy = FixedStrategy(state, group, len(dense))
    if flags.get("start_pserver"):
        server_process.start_inside_trainer(strategy)
    return strategy


def _hosts(text: str) -> list[str]:
    hosts = [host.strip() for host in text.split(",") if host.strip()]
    if not hosts or len(set(hosts)) < len(hosts) or any(host.count(":") == 1 for host in hosts):
        raise ArgumentValueError(
            f"the flag pservers is {text!r}, but must list different hosts, separated by commas "
            "and without ports; the flags port and ports_num give those"
        )
    return hosts


class FixedStrategy(ServerStrategy):
    """Trainers that meet in rounds on every shard; `rounds.py` has the other side."""

    def __init__(self, state: TrainingState, group: ServerGroup, dense_shards: int) -> None:
        self._dense_shards = range(dense_shards)
        plan = make_plan(state, self._dense_shards, list(range(dense_shards, group.count)))
        super().__init__(state, group, plan, self._first_initialises)
        self.rank, self._trainers = ranks.rank(), ranks.size()
        if self.rank >= self._trainers:
            raise ArgumentValueError(
                f"trainer_id is {self.rank}, but must be below num_gradient_servers, which is "
                f"{self._trainers}"
            )
        self._async_passes = server_settings.number("async_count") or (
            math.inf if state.settings.get("is_async") else 0
        )
        self._together = self._async_passes < math.inf
        self._round = 0
        self._all_stopped = False  # whether the latest round raised in every trainer
        self._joined = False

    def end_training(self, error: BaseException | None) -> None:
        """Tell the others, who would else wait at the next barrier."""
        if not self._together or (error is not None and self._all_stopped):
            return
        if error is None:
            self.group.ask("enter", self.group.to_all(**self._next_entry("done", [])))
        else:
            text = f"{type(error).__name__}: {error}"[:2000].removesuffix(": ")
            entry = self._next_entry("failed", []) | {"error": error_name(error), "text": text}
            self.group.try_once("enter", self.group.to_all(**entry))

    def fetch(self, name: str | None) -> None:
        """Bring the dense values up to date, unless every step does."""
        if not self._in_step() or self._since_pull:
            super().fetch(name)

    def gather(self, note: Any) -> list[Any]:
        """Return what each trainer gives, which JSON must be able to hold. It is a barrier."""
        if not self._model.attached:
            self.begin_training(False)
            self.end_training(None)
        requests = self.group.to_all()
        requests[0].fields["note"] = note
        return self._enter_round("gather", requests)[0].get("notes", list)

    def merge_test(self, total: _core.MetricAccumulator) -> _core.MetricAccumulator:
        """Return the tests of all trainers as one."""
        return merged_metrics(self.core, self.gather(total.counts()))

    def close(self) -> None:
        """Leave the job, so that nobody waits for this trainer."""
        if self._joined:
            self._joined = False
            self.group.try_once("leave", self.group.to_all())

    def _in_step(self) -> bool:
        return bool(self._passes >= self._async_passes)

    def _connect(self) -> None:
        request = {"trainer": self.rank, "trainers": self._trainers, "together": self._together}
        replies = self.group.ask("join", self.group.to_all(**request))
        self._joined = True
        if self._balance is None and replies[0].fields.get("balance"):
            self._balance = BalanceCheck(replies[0].get("balance", dict))
        super()._connect()

    def _first_initialises(
        self, blank: Callable[[], list[int]], initialise: Callable[[list[int]], None]
    ) -> None:
        if self.rank == 0:
            initialise(blank())
        else:
            self.group.ask("status", self.group.to_all(wait=True))

    def _begin(self) -> None:
        if not self._together:
            return super()._begin()
        return self._model.take(self._enter_round("begin", self.group.to_all(pull="moving")))

    def _end_pass(self) -> Requests:
        if not self._in_step():
            return super()._end_pass()
        # The others' steps go on, and this trainer's part in them is nothing.
        while "ended" not in self._enter_round("idle", self.group.to_all())[0].fields:
            pass
        return self.group.ask("fetch", self.group.to_all(pull="moving"))

    def _step(self, unsent: AccumulatedGradients, requests: Requests, pull: str | None) -> Requests:
        if not self._in_step():
            return super()._step(unsent, requests, pull)
        if self.group.count == 1:  # a lone shard commits at once
            requests[0].fields["pull"] = pull
            return self._enter_round("step", requests)
        replies = self._enter_round("step", requests)
        norm = math.hypot(*(replies[shard].get("norm", float) for shard in sorted(replies)))
        # A shard commits the step at its next request, which for a table is that for rows.
        self.group.common = {"commit": {"round": self._round - 1, "norm": norm}}
        return self.group.ask("fetch", {one: Message({"pull": pull}) for one in self._dense_shards})

    def _next_entry(self, kind: str, edited: list[str]) -> dict[str, object]:
        self._round += 1
        position = {"round": self._round - 1, "call": self._call, "pass": self._passes}
        return {"kind": kind, "edited": edited, **position}

    def _enter_round(self, kind: str, requests: Requests) -> Requests:
        """Enter a round and return its outcome. If any shard refuses, all trainers raise."""
        self._all_stopped = False
        while True:
            entry = self._next_entry(kind, self._model.edited())
            for request in requests.values():
                request.fields |= entry
            replies = self.group.ask("enter", requests)
            for _, reply in sorted(replies.items()):
                if "error" in reply.fields:
                    self._all_stopped = True
                    raise error_class(reply.get("error", str))(reply.get("text", str))
            if "writers" not in replies[0].fields:
                return replies
            self._share_edits(replies[0].get("writers", dict))

    def _share_edits(self, writers: dict[str, int]) -> None:
        if not writers.keys() <= self._model.plan.shardings.keys():
            raise Error("a server names parameters that the model does not have")
        self._model.upload(name for name, writer in writers.items() if writer == self.rank)
        self._model.forget_edits(writers)
        self._enter_round("wait", self.group.to_all())
        self._model.pull("all")
