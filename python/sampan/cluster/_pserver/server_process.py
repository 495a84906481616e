"""The shards of one host in fixed mode, in a process of their own or inside a trainer."""

import atexit
import dataclasses
import os
import time
import weakref
from collections.abc import Callable

from sampan._runtime import flags, ranks
from sampan._step.strategy import Strategy
from sampan.cluster._pserver import server_settings
from sampan.cluster._pserver.server_group import server_timeout
from sampan.cluster._pserver.server_jobs import name_trainers
from sampan.cluster._pserver.server_settings import ServerSettings
from sampan.cluster._pserver.shard_service import SERVICE, ShardService
from sampan.cluster._rpc.log import say
from sampan.cluster._rpc.security import Listening, Tls
from sampan.cluster._rpc.transport import Server


class HostShards:
    """Serves a shard on each port that the flags name, from the moment it is made."""

    def __init__(self, settings: ServerSettings, listening: Listening) -> None:
        options = server_settings.socket_options()
        threads = 4 * settings.trainers + 64  # each trainer holds one at a barrier
        self._shards: list[tuple[ShardService, Server]] = []
        try:
            for ports in server_settings.ports():
                for port in ports:
                    service = ShardService(settings)
                    server = Server(SERVICE, service.handlers, listening, port, threads, options)
                    self._shards.append((service, server.start()))
        except BaseException:
            self.stop()
            raise
        self.addresses = [server.address for _, server in self._shards]

    def stop(self) -> None:
        """Stop serving."""
        for service, server in self._shards:
            service.close()
            server.stop(grace=1)

    def outlast_trainers(self, seconds: float, stopped: Callable[[], bool] = bool) -> None:
        """Wait until the trainers have left, or have sent nothing for so long."""
        notice = time.monotonic() + 3
        while not stopped():
            states = [service.stragglers() for service, _ in self._shards]
            staying = sorted({trainer for trainers, _ in states for trainer in trainers})
            if not staying or min(silence for _, silence in states) >= seconds:
                return
            if time.monotonic() > notice:
                say(f"Waiting for {name_trainers(staying)} to finish with this process's servers")
                notice += 30
            time.sleep(0.05)


_inside: dict[tuple[range, range], HostShards] = {}
_strategies: weakref.WeakSet[Strategy] = weakref.WeakSet()


def start_inside_trainer(strategy: Strategy) -> None:
    """Serve in this process until it exits, unless it already does."""
    _strategies.add(strategy)
    if (ports := server_settings.ports()) not in _inside:
        settings = dataclasses.replace(ServerSettings.from_flags(), trainers=ranks.size())
        listening = Listening.choose(None, flags.get("nics"), flags.get("insecure"), Tls.find())
        _inside[ports] = HostShards(settings, listening)
        atexit.register(_end, _inside[ports], os.getpid())


def _end(shards: HostShards, process: int) -> None:
    if os.getpid() == process:
        for strategy in list(_strategies):
            strategy.close()
        shards.outlast_trainers(server_timeout())
        shards.stop()
