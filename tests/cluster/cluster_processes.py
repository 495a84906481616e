"""Child processes that never outlive their test, and ports for them."""

import contextlib
import os
import random
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

PATIENCE = 180  # seconds; only a failing test waits so long
SAMPAN = (sys.executable, "-m", "sampan")
CONFINED_MPIRUN = Path(__file__).with_name("confined") / "mpirun"
MPI_ON_LOOPBACK = {
    "PATH": f"{CONFINED_MPIRUN.parent}:{os.environ['PATH']}",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",  # containers may not allow it
    "OMPI_MCA_oob_tcp_if_include": "lo",
}

_handed_out = set()


def _own_ports():
    """Return this pytest worker's share of the ports below those of outgoing connections."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    share = 22000 // max(int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")), worker + 1)
    return range(10000 + worker * share, 10000 + (worker + 1) * share)


def free_ports(count=1):
    """Return the first of so many consecutive free ports on loopback."""
    while True:
        first = random.SystemRandom().choice(_own_ports()[:-count])
        ports = range(first, first + count)
        if _handed_out.isdisjoint(ports) and all(map(_is_free, ports)):
            _handed_out.update(ports)
            return first


def _is_free(port):
    with socket.socket() as probe, contextlib.suppress(OSError):
        probe.bind(("127.0.0.1", port))
        return True
    return False


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, what, timeout=PATIENCE):
    """Return the first true result of `condition()`. `what` is a text, or a function giving one."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain for {what() if callable(what) else what}")
        time.sleep(0.05)
    return result


class Child(subprocess.Popen):
    """A process in a group of its own, with stdout and stderr in one file."""

    def __init__(self, command, log, **options):
        self.log = log
        with open(log, "wb") as output:
            super().__init__(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                **options,
            )

    def output(self):
        return self.log.read_text(errors="replace")

    def finish(self, status=0, timeout=PATIENCE):
        """Wait for the end, check the status unless it is None, and return the output."""
        wait_until(lambda: self.poll() is not None, lambda: f"the end:\n{self.output()}", timeout)
        assert status in (None, self.returncode), f"status {self.returncode}:\n{self.output()}"
        return self.output()

    def wait_for(self, condition, what):
        """Wait until a condition holds; fail at once if the process ends first."""

        def holds():
            ended = self.poll() is not None
            result = condition()
            assert result or not ended, f"ended before {what}:\n{self.output()}"
            return result

        return wait_until(holds, lambda: f"{what}:\n{self.output()}")

    def wait_for_output(self, text):
        self.wait_for(lambda: text in self.output(), f"printing {text!r}")

    def wait_for_port(self, port):
        self.wait_for(lambda: is_listening(port), f"listening on port {port}")

    def stop(self):
        """End the process and its group. Launchers get the time to end what they started."""
        if self.poll() is None:
            self.terminate()
            self.send_signal(signal.SIGCONT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.wait(5)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.wait()


class Processes(contextlib.ExitStack):
    """Starts children in a folder, and ends them all on leaving."""

    def __init__(self, folder):
        super().__init__()
        self.folder = Path(folder)
        self._count = 0

    def start(self, *command, env=None, cwd=None):
        """Start a command. `env` adds to the environment; scripts can import from this folder."""
        search = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
        variables = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(search),
            "PYTHONUNBUFFERED": "1",
            "SAMPAN_NUM_THREADS": "1",
            "OMP_NUM_THREADS": "1",
            **{name: str(value) for name, value in (env or {}).items()},
        }
        self._count += 1
        log = self.folder / f"process-{self._count}.log"
        child = Child(command, log, env=variables, cwd=cwd or self.folder)
        self.callback(child.stop)
        return child
