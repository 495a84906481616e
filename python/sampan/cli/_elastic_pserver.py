"""The options that make `sampan pserver` a server of a fault-tolerant job."""

import argparse

from sampan._base import files
from sampan._errors import ArgumentValueError
from sampan._runtime import flags
from sampan.cli._recovery_options import add_log_level, duration, running
from sampan.cli._serving import add_option
from sampan.cluster._elastic.keys import MAX_SERVERS
from sampan.cluster._elastic.server import ElasticServer, Membership
from sampan.cluster._etcd.client import DEFAULT_ENDPOINT, Etcd
from sampan.cluster._pserver import server_settings
from sampan.cluster._pserver.server_settings import ServerSettings
from sampan.cluster._pserver.shard_service import SERVICE, ShardService
from sampan.cluster._rpc.security import Listening
from sampan.cluster._rpc.transport import Server

_PORT = 8001
_FOLDER = "/checkpoints/"
_OPTIONS = {
    "etcd-endpoint": (str, "URLS", f"etcd (default {DEFAULT_ENDPOINT})"),
    "num-pservers": (int, "N", "the job's number of servers, if this is its first (default 1)"),
    "index": (int, "N", "this server's index, without etcd (default -1: claim one there)"),
    "checkpoint-path": (str, "DIR", f"shared storage (default {_FOLDER}; none with --index)"),
    "checkpoint-interval": (duration, "TIME", "the time between checkpoints (default 10m)"),
    "etcd-ttl": (duration, "TIME", "how long a killed server keeps its index (default 5s)"),
    "dial-timeout": (duration, "TIME", "how long etcd may take to answer (default 5s)"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    group = parser.add_argument_group(
        "fault tolerance",
        f"Any of these but --log-level makes a fault-tolerant server, with one port ({_PORT}).",
    )
    for name, (kind, metavar, text) in _OPTIONS.items():
        add_option(group, name, type=kind, metavar=metavar, help=text)
    add_log_level(group)


def is_wanted(options: argparse.Namespace) -> bool:
    """Tell whether any of the options is given."""
    return any(getattr(options, name.replace("-", "_")) is not None for name in _OPTIONS)


def run(options: argparse.Namespace, settings: ServerSettings, listening: Listening) -> None:
    """Serve until stopped."""
    place = _place(options)
    port = server_settings.number("port", 0, 65535) if flags.is_set("port") else _PORT
    folder = options.checkpoint_path or (_FOLDER if isinstance(place, Membership) else None)
    if folder is not None:
        folder = files.path_name("--checkpoint-path", folder)
    elif options.checkpoint_interval:
        raise ArgumentValueError("with --index, --checkpoint-interval needs a --checkpoint-path")
    with running(options.log_level):
        member = ElasticServer(place, folder, options.checkpoint_interval or 600)
        # The index is set once it is known, before the first request.
        service: ShardService = ShardService(settings, 0, lambda: member.save(service))
        sockets = server_settings.socket_options()
        server = Server(SERVICE, service.handlers, listening, port, options=sockets)
        member.serve(service, server, listening)


def _place(options: argparse.Namespace) -> int | Membership:
    index, count = options.index, options.num_pservers
    if count is not None and not 0 < count <= MAX_SERVERS:
        raise ArgumentValueError(f"--num-pservers is {count}, but must be from 1 to {MAX_SERVERS}")
    if index in (None, -1):
        endpoints = DEFAULT_ENDPOINT if options.etcd_endpoint is None else options.etcd_endpoint
        return Membership(Etcd(endpoints, options.dial_timeout or 5), options.etcd_ttl or 5, count)
    end = count or MAX_SERVERS
    if not 0 <= index < end:
        raise ArgumentValueError(f"--index is {index}, but must be from -1 to {end - 1}")
    if options.etcd_endpoint:
        raise ArgumentValueError(
            "a server with an --index does not use etcd; give either that or --etcd-endpoint"
        )
    return int(index)
