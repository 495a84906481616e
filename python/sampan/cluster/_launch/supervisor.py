"""Running a job's processes, each under a keeper, until they end or one fails."""

import collections
import contextlib
import json
import os
import queue
import shlex
import signal
import subprocess
import sys
import tarfile
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from sampan._errors import Error
from sampan.cluster._launch import node
from sampan.cluster._launch.hosts import LOGIN_SECONDS, Host
from sampan.cluster._launch.plan import Task

_LOG_NAMES = {
    False: ("train.log", "paddle_trainer.INFO"),
    True: ("server.log", "paddle_pserver2.INFO"),
}
_LONGEST_LINE = 1 << 16
_COPIES_AT_ONCE = 8
_LOGINS_AT_ONCE = 5  # on one host; by default sshd starts to drop them at 10

_printing = threading.Lock()


@dataclass
class Supervisor:
    """How processes are started and stopped."""

    folder: str = "."  # the workspace, on every host
    ssh: Sequence[str] = ("ssh",)
    python: str = "python3"  # on the hosts
    grace: float = 30.0  # seconds from SIGTERM to SIGKILL
    _running: dict[int, "subprocess.Popen[bytes]"] = field(default_factory=dict)

    def dispatch(self, package: str, hosts: Sequence[Host]) -> None:
        """Copy a folder to each host, as the workspace."""
        with ThreadPoolExecutor(_COPIES_AT_ONCE) as pool:
            try:
                list(pool.map(lambda host: self._copy(package, host), dict.fromkeys(hosts)))
            finally:
                pool.shutdown(wait=False, cancel_futures=True)
                while self._running:
                    self._running.popitem()[1].kill()

    def run(self, tasks: Sequence[Task]) -> int:
        """Run the tasks, stop all that are left however that ends, and return the job's status."""
        events: queue.SimpleQueue[tuple[int | None, int]] = queue.SimpleQueue()
        status: int | None = None  # known once the job is ending
        with _signals_into(events), contextlib.ExitStack() as stack:
            stack.callback(self._hang_up, wait=True)
            logins: dict[str, list[threading.Event]] = collections.defaultdict(list)
            for index, task in enumerate(tasks):
                logged_in = threading.Event()
                if task.host is not None:
                    if len(earlier := logins[task.host.name]) >= _LOGINS_AT_ONCE:
                        earlier.pop(0).wait(LOGIN_SECONDS)
                    earlier.append(logged_in)
                keeper = self._running[index] = self._start(task.host, self._order(task))
                arguments = (index, task, keeper, logged_in, events)
                threading.Thread(target=_follow, args=arguments, daemon=True).start()
            while self._running:
                ended, code = events.get()
                if ended is None and status is not None:  # a second Ctrl-C
                    self._hang_up()
                elif ended is None:
                    status = 128 + code
                    _say("stopping the job; Ctrl-C again to hurry")
                else:
                    _close_orders(self._running.pop(ended))
                    if status is None and (code != 0 or tasks[ended].serves):
                        status = code or 1
                        _say(f"{_title(tasks[ended])} ended with status {code}; stopping the job")
                trainers = [index for index in self._running if not tasks[index].serves]
                if status is None and not trainers:
                    status = 0
                if status is not None:  # servers last, since trainers may save through them
                    for index in trainers or self._running:
                        waits = status == 0 and tasks[index].outlasts
                        _tell(self._running[index], node.FINISH if waits else node.STOP)
        return status or 0

    def _order(self, task: Task) -> dict[str, object]:
        log, classic_name = _LOG_NAMES[task.serves]
        folder = task.log_folder if task.command else None
        return {
            "folder": self.folder,
            "command": task.command,
            "variables": task.variables,
            "node": task.node,
            "logs": folder and [os.path.join(folder, log), classic_name],
            "sharers": task.sharers,
            "dialled_as": task.dialled_as,
            "logins": task.logins,
            "grace": self.grace,
        }

    def _start(self, host: Host | None, order: dict[str, object]) -> "subprocess.Popen[bytes]":
        command = [sys.executable, "-m", node.__name__]
        if host is not None:
            home, python = ("~/", self.python[2:]) if self.python[:2] == "~/" else ("", self.python)
            remote = f"{home}{shlex.quote(python)} -m {node.__name__}"
            command = [*self.ssh, "-T", *host.ssh_options(), host.name, remote]
        # In a session of its own, so that Ctrl-C reaches only the launcher, which stops in order.
        keeper = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        _tell(keeper, json.dumps(order))
        return keeper

    def _copy(self, package: str, host: Host) -> None:
        keeper = self._start(host, {"folder": self.folder, "unpack": True})
        self._running[keeper.pid] = keeper
        with (
            contextlib.suppress(BrokenPipeError),  # what the keeper printed says why
            tarfile.open(fileobj=keeper.stdin, mode="w|") as archive,
        ):
            archive.add(os.path.realpath(package), ".", filter=_without_owner)
        _close_orders(keeper)
        assert keeper.stdout is not None
        with keeper.stdout:
            said = keeper.stdout.read().decode(errors="replace").strip()
        if keeper.wait() != 0:
            raise Error(f"cannot copy {package} to {host.name}: {said}")

    def _hang_up(self, wait: bool = False) -> None:
        for keeper in self._running.values():
            _close_orders(keeper)
        for keeper in self._running.values() if wait else ():
            keeper.wait()


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def _follow(
    index: int,
    task: Task,
    keeper: "subprocess.Popen[bytes]",
    logged_in: threading.Event,
    events: "queue.SimpleQueue[tuple[int | None, int]]",
) -> None:
    """Show a task's lines under its name, and then report its end."""
    prefix = b"" if task.title == "mpirun" else f"[{task.title}] ".encode()
    assert keeper.stdout is not None
    with keeper.stdout:
        while line := keeper.stdout.readline(_LONGEST_LINE):
            if not logged_in.is_set() and line.endswith(node.GREETING):
                logged_in.set()
                continue
            if not (line := line.replace(node.HEARTBEAT, b"")):
                continue
            with _printing, contextlib.suppress(OSError):  # as after `| head`
                sys.stdout.buffer.write(prefix + line.removesuffix(b"\n") + b"\n")
                sys.stdout.buffer.flush()
    logged_in.set()
    code = keeper.wait()
    events.put((index, code if code >= 0 else 128 - code))


@contextlib.contextmanager
def _signals_into(events: "queue.SimpleQueue[tuple[int | None, int]]") -> Iterator[None]:
    previous = {
        number: signal.signal(number, lambda received, _: events.put((None, received)))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) != signal.SIG_IGN  # as under nohup
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _tell(keeper: "subprocess.Popen[bytes]", line: str) -> None:
    assert keeper.stdin is not None
    if not keeper.stdin.closed:
        with contextlib.suppress(BrokenPipeError):  # it has ended, which is reported elsewhere
            keeper.stdin.write(line.encode() + b"\n")
            keeper.stdin.flush()


def _close_orders(keeper: "subprocess.Popen[bytes]") -> None:
    assert keeper.stdin is not None
    with contextlib.suppress(BrokenPipeError):
        keeper.stdin.close()


def _title(task: Task) -> str:
    return f"{task.title} on {task.host.name}" if task.host else task.title


def _say(text: str) -> None:
    with _printing, contextlib.suppress(OSError):
        print(f"sampan launch: {text}", file=sys.stderr, flush=True)
