"""The keeper of one process of a job, on the host where that runs.

Its order is a line of JSON on stdin, so that no shell ever reads a user's text. A further line
asks it to stop the process, or a server to finish. When stdin ends, as it does however the launcher
or the connection dies, the process has only a moment left.
"""

import contextlib
import ipaddress
import json
import os
import select
import signal
import subprocess
import sys
import tarfile
import threading
import time
from typing import IO, Any

from sampan import _core
from sampan._base import files
from sampan._errors import ArgumentValueError
from sampan.cluster._launch import mpi_logins
from sampan.cluster._rpc.security import host_address

PYTHON = "\0python"  # in a command, this host's interpreter; no real argument holds a NUL
STOP, FINISH = "stop", "finish"
GREETING = b"\0ready\n"  # the first output, which shows that the login is over
# Only by sending does sshd notice that the launcher's machine has gone without a word.
HEARTBEAT = b"\0"
_HEARTBEAT_SECONDS = 10.0
_LAST_SECONDS = 3.0


def main() -> int:
    """Carry out the order, and return the exit status."""
    with open(0, "rb", buffering=0, closefd=False) as orders:
        order = json.loads(orders.readline())
        folder = os.path.expanduser(order["folder"])
        try:
            if order.get("unpack"):
                _unpack(orders, folder)
                return 0
            os.write(sys.stdout.fileno(), GREETING)
            os.chdir(folder)
            threading.Thread(target=_send_heartbeats, daemon=True).start()
            with mpi_logins.variables(order["logins"]) as variables:
                return _keep(order, variables)
        except (OSError, tarfile.TarError) as error:
            print(error, file=sys.stderr)
            return 1


def _unpack(stream: IO[bytes], folder: str) -> None:
    """Make a workspace whole or not at all, since hosts may share a file system."""
    folder = os.path.abspath(folder)
    os.makedirs(os.path.dirname(folder), exist_ok=True)
    with files.staging(folder) as draft:
        os.mkdir(draft, 0o700)
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            # The launcher made it from the user's own folder, whose links may point anywhere.
            archive.extraction_filter = lambda member, _: member
            archive.extractall(draft)
        while stream.read(1 << 16):  # the archive's padding
            pass
        try:
            files.publish(draft, folder)
        except OSError:
            if not os.path.isdir(folder):
                raise


def _send_heartbeats() -> None:
    with contextlib.suppress(OSError):
        while True:
            time.sleep(_HEARTBEAT_SECONDS)
            os.write(sys.stdout.fileno(), HEARTBEAT)


def _keep(order: dict[str, Any], defaults: dict[str, str]) -> int:
    variables = {"PYTHONUNBUFFERED": "1", **defaults, **os.environ, **order["variables"]}
    if order["sharers"] > 1 and not variables.get("SAMPAN_NUM_THREADS"):
        variables["SAMPAN_NUM_THREADS"] = str(max(1, _core.thread_count() // order["sharers"]))
    outputs = [sys.stdout.fileno()]
    if order["node"] is not None:
        with open("nodefile", "w", encoding="ascii") as file:
            print(order["node"], file=file)
    if not order["command"]:
        os.read(0, 1)
        return 0
    if order["logs"]:
        outputs.append(_open_log(*order["logs"]))

    if order["dialled_as"]:
        _check_own_name(order["dialled_as"])

    # The launcher decides when to stop; a signal to the keeper alone must not leave an orphan.
    signalled = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: signalled.set())
    command = [sys.executable if word == PYTHON else word for word in order["command"]]
    try:
        child = subprocess.Popen(
            command,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except FileNotFoundError:
        advice = "; install an MPI, such as Open MPI, or give --servers" * (command[0] == "mpirun")
        raise OSError(f"the program {command[0]!r} was not found{advice}") from None
    copier = threading.Thread(target=_copy, args=(child.stdout, outputs), daemon=True)
    copier.start()
    _watch(child, signalled, order["grace"])
    _signal_group(child, signal.SIGKILL)  # what it has left behind
    copier.join(_LAST_SECONDS)
    return child.returncode if child.returncode >= 0 else 128 - child.returncode


def _check_own_name(name: str) -> None:
    with contextlib.suppress(ArgumentValueError):  # the server reports a name with no address
        if ipaddress.ip_address(address := host_address(name)).is_loopback:
            print(
                f"Warning: on this host {name} stands for {address}, as in Debian's /etc/hosts, so "
                "not all trainers will reach this server. List the hosts by their addresses",
                file=sys.stderr,
            )


def _watch(child: "subprocess.Popen[bytes]", signalled: threading.Event, grace: float) -> None:
    sources, deadline = [0], float("inf")
    while child.poll() is None:
        allowed = grace if signalled.is_set() else None
        if select.select(sources, [], [], 0.05)[0]:
            if not (told := os.read(0, 4096).decode().split()):
                sources, allowed = [], min(grace, _LAST_SECONDS)
            elif set(told) == {FINISH}:
                child.send_signal(signal.SIGUSR1)
            else:
                allowed = grace
        if allowed is not None:
            if deadline == float("inf"):
                _signal_group(child, signal.SIGTERM)
            deadline = min(deadline, time.monotonic() + allowed)
        if time.monotonic() > deadline:
            _signal_group(child, signal.SIGKILL)


def _signal_group(child: "subprocess.Popen[bytes]", number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, number)


def _open_log(path: str, classic_name: str) -> int:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with contextlib.suppress(OSError):  # it is there, or the file system has no links
        os.symlink(os.path.basename(path), os.path.join(os.path.dirname(path), classic_name))
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)


def _copy(source: IO[bytes], outputs: list[int]) -> None:
    while data := os.read(source.fileno(), 1 << 16):
        for output in outputs:
            # With the launcher gone or the disk full, the process must still not block.
            with contextlib.suppress(OSError):
                rest = data
                while rest:
                    rest = rest[os.write(output, rest) :]


if __name__ == "__main__":
    sys.exit(main())
