"""The address that a master or a server puts in etcd."""

import contextlib
import ipaddress
import socket

from sampan.cluster._etcd.client import Etcd
from sampan.cluster._rpc.retry import logger
from sampan.cluster._rpc.security import Listening, join_address


def published_address(listening: Listening, port: int, etcd: Etcd) -> str:
    """Return the first address listened on, or for "all", the one that leads to etcd."""
    first, outward = ipaddress.ip_address(listening.hosts[0]), _address_towards(etcd)
    if outward and first.is_unspecified:  # the machine's own name often stands for loopback
        return join_address(outward, port)
    if outward and first.is_loopback:
        logger.warning("Trainers on other machines cannot reach %s; see --listen", first)
    return join_address(listening.advertised_host(), port)


def _address_towards(etcd: Etcd) -> str | None:
    """Return this machine's address on the way to an etcd member that is not on loopback."""
    for host, port, _ in etcd.members:
        with contextlib.suppress(OSError):
            family, kind, _, _, target = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
            with socket.socket(family, kind) as probe:
                probe.connect(target)  # this chooses a route, and sends nothing
                if not ipaddress.ip_address(own := probe.getsockname()[0]).is_loopback:
                    return str(own)
    return None
