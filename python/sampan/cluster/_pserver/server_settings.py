"""The classic flags, as a parameter server and its trainers read them."""

import math
import os
import socket
from dataclasses import dataclass, field
from typing import Any

from sampan._errors import ArgumentValueError
from sampan._runtime import flags

# They apply only if set, as the system's own tuning is usually better.
_SOCKET_OPTIONS = {"sock_recv_buf_size": socket.SO_RCVBUF, "sock_send_buf_size": socket.SO_SNDBUF}
_BALANCE_FLAGS = (
    "check_sparse_distribution_batches",
    "check_sparse_distribution_ratio",
    "check_sparse_distribution_unbalance_degree",
    "show_check_sparse_distribution_log",
)


def number(flag: str, least: float = 0, most: float = 2**31 - 1) -> Any:
    """Return a numeric flag, which must lie in this range."""
    value = flags.get(flag)
    if not least <= value <= most:
        raise ArgumentValueError(f"the flag {flag} is {value}, but must be from {least} to {most}")
    return value


def ports() -> tuple[range, range]:
    """Return each host's dense ports and its sparse ones."""
    if (transport := flags.get("rdma_tcp")).lower() != "tcp":
        raise ArgumentValueError(
            f"the flag rdma_tcp is {transport!r}, but parameter servers speak only 'tcp'. For "
            "RDMA, train by all-reduce: start the program with mpirun and name no servers"
        )
    first = number("port", 1, 65535)
    dense = range(first, first + number("ports_num", 1, 65536 - first))
    return dense, range(
        dense.stop, dense.stop + number("ports_num_for_sparse", 0, 65536 - dense.stop)
    )


def socket_options() -> list[tuple[int, int]]:
    """Return the sockets' options for the buffer sizes that are set."""
    return [(name, number(flag, 1)) for flag, name in _SOCKET_OPTIONS.items() if flags.is_set(flag)]


def balance_flags() -> dict[str, Any] | None:
    """Return the settings of the check for uneven sparse load, if it is on."""
    if not flags.get("check_sparse_distribution_in_pserver"):
        return None
    return {flag: number(flag) for flag in _BALANCE_FLAGS}


@dataclass(frozen=True)
class ServerSettings:
    """What a server is told when it starts. The model comes from its trainers."""

    trainers: int = 1
    log_period: int = 500
    lagged_ratio_min: float = 1.0
    lagged_ratio_default: float = 1.5
    barrier_summary: bool = True
    barrier_always: bool = False
    barrier_slowest: int = 5
    balance: dict[str, Any] | None = None
    # Tables are saved and loaded only inside these.
    folders: tuple[str, ...] = field(default_factory=lambda: (os.getcwd(),))

    @staticmethod
    def from_flags() -> "ServerSettings":
        """Read the flags of this process."""
        named = filter(None, map(flags.get, ("save_dir", "init_model_path")))
        return ServerSettings(
            number("num_gradient_servers", 1, 65536),
            number("log_period_server"),
            number("async_lagged_ratio_min"),
            number("async_lagged_ratio_default"),
            flags.get("log_barrier_abstract"),
            flags.get("log_barrier_show_log"),
            number("log_barrier_lowest_nodes"),
            balance_flags(),
            (os.getcwd(), *map(os.path.abspath, named)),
        )

    def lag_limit(self, ratio: float) -> int:
        """Return the lag, in steps, at which an asynchronous gradient is dropped."""
        if ratio <= self.lagged_ratio_min:
            ratio = self.lagged_ratio_default
        # A lag of 1 is the gradient's own arrival; a lone trainer would else lose them all.
        return max(2, math.floor(min(ratio, 2**40) * self.trainers))
