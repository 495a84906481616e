"""Fault-tolerant training: how a trainer finds its servers, and who initialises them."""

import contextlib
import re
from collections.abc import Callable

from sampan._errors import ArgumentValueError
from sampan._runtime import flags, ranks
from sampan._step.strategy import Strategy, TrainingState
from sampan.cluster._elastic import keys
from sampan.cluster._etcd.client import Etcd, LeaseLostError
from sampan.cluster._etcd.lease import Lease
from sampan.cluster._pserver.server_group import LostShardError, ServerGroup
from sampan.cluster._pserver.strategy import open_strategy
from sampan.cluster._rpc.retry import wait_for

_LOCK_SECONDS = 10  # how long the others wait for a trainer that dies while initialising

_Blank = Callable[[], list[int]]
_Initialise = Callable[[list[int]], None]


def connect(state: TrainingState, pserver_spec: str, use_etcd: bool) -> Strategy:
    """Return the strategy with the servers that the spec lists, or that its etcd knows of."""
    for setting, given in {
        "async_count": flags.get("async_count"),
        "async_lagged_grad_discard_ratio": "async_lagged_grad_discard_ratio" in state.settings,
        "distribute_test": flags.get("distribute_test"),
    }.items():
        if given:
            raise ArgumentValueError(
                f"SGD: {setting} needs a fixed number of trainers, but those of a job with "
                "pserver_spec come and go; leave it out, or use servers in fixed mode"
            )
    if use_etcd:
        directory = _Directory(Etcd(pserver_spec))
        group = ServerGroup(directory.wait_for_servers(), directory.address)
        strategy = open_strategy(state, group, directory.elect)
    else:
        addresses = _addresses(pserver_spec)
        group = ServerGroup(len(addresses), addresses.__getitem__)
        strategy = open_strategy(state, group, _trainer_0)
    strategy.expects_empty_passes = True
    return strategy


class _Directory:
    def __init__(self, etcd: Etcd) -> None:
        self._etcd = etcd

    def wait_for_servers(self) -> int:
        """Return the number of servers, once all are registered."""
        what = f"a parameter server to set {keys.DESIRED} in etcd"
        count = keys.server_count(wait_for(what, lambda: self._etcd.get(keys.DESIRED)))
        for index in range(count):
            self.address(index)
        return count

    def address(self, index: int) -> str:
        key = keys.server(index)
        found = wait_for(f"a parameter server to claim {key} in etcd", lambda: self._etcd.get(key))
        return found.decode(errors="replace")

    def elect(self, blank: _Blank, initialise: _Initialise) -> None:
        """Return once every server has a model. Only the holder of the lock gives them one."""
        while blank():
            with contextlib.suppress(LeaseLostError), Lease(self._etcd, _LOCK_SECONDS) as lease:
                self._take_turn(lease, blank, initialise)
        wait_for("etcd", lambda: self._etcd.create(keys.INITIALISED, b"1"))

    def _take_turn(self, lease: Lease, blank: _Blank, initialise: _Initialise) -> None:
        lease.wait_for(
            "another trainer to initialise the parameters",
            lambda: lease.claim(keys.INITIALISING, b"%x" % lease.id) or not blank() or None,
        )
        if not (servers := blank()):
            return
        if lease.wait_for("etcd", lambda: self._etcd.get(keys.INITIALISED) is not None):
            raise LostShardError(servers)
        initialise(servers)


def _trainer_0(blank: _Blank, initialise: _Initialise) -> None:
    if ranks.rank() != 0:
        wait_for("trainer 0 to initialise the parameters", lambda: not blank() or None)
    elif servers := blank():
        initialise(servers)


def _addresses(spec: str) -> list[str]:
    addresses = [part.strip() for part in spec.split(",") if part.strip()]
    for address in addresses or [spec]:
        match = re.fullmatch(r"(?:[\w.-]+|\[[\w:.%]+\]):([0-9]{1,5})", address)
        if not match or not 0 < int(match[1]) < 65536:
            raise ArgumentValueError(
                f"SGD: pserver_spec has {address!r}, but with use_etcd=False it must list the "
                "servers as host:port, in order of index, with commas between"
            )
        if addresses.count(address) > 1:
            raise ArgumentValueError(f"SGD: pserver_spec lists {address} twice")
    return addresses
