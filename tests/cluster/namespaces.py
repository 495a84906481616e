"""Network namespaces on a bridge in this process's own namespace, which must be a fresh one."""

import contextlib
import os
import signal
import subprocess

from cluster_processes import wait_until


def ip(*words):
    return subprocess.run(["ip", *words], check=True, stdout=subprocess.PIPE, text=True).stdout


class Network(contextlib.ExitStack):
    """A command that follows one of `prefixes` runs at the corresponding one of `addresses`."""

    def __init__(self, size):
        super().__init__()
        self._names = [f"sampan-{os.getpid()}-{number}" for number in range(size)]
        self.addresses = [f"10.77.0.{number + 1}" for number in range(size)]
        self.prefixes = [("ip", "netns", "exec", name) for name in self._names]

    def __enter__(self):
        assert not ip("-oneline", "address"), (
            "this is the machine's own network; use the make target"
        )
        with contextlib.ExitStack() as stack:
            ip("link", "set", "lo", "up")
            stack.callback(ip, "address", "flush", "dev", "lo")
            stack.callback(ip, "link", "set", "lo", "down")
            ip("link", "add", "name", "switch", "up", "type", "bridge")
            stack.callback(ip, "link", "delete", "switch")
            ip("address", "add", "10.77.0.100/24", "dev", "switch")
            for number, (name, address) in enumerate(zip(self._names, self.addresses, strict=True)):
                port = f"port{number}"
                ip("netns", "add", name)
                stack.callback(ip, "netns", "delete", name)
                ip("link", "add", "name", port, "type", "veth", "peer", "eth0", "netns", name)
                stack.callback(ip, "link", "delete", port)
                stack.callback(self.power_off, number)
                ip("link", "set", port, "master", "switch", "up")
                ip("-n", name, "address", "add", f"{address}/24", "dev", "eth0")
                for link in ("lo", "eth0"):
                    ip("-n", name, "link", "set", link, "up")
            self.push(stack.pop_all())
        return self

    def cut_off(self, number):
        """Make a host's packets vanish."""
        ip("link", "set", f"port{number}", "nomaster")

    def reconnect(self, number):
        ip("link", "set", f"port{number}", "master", "switch")

    def process_ids(self, number):
        return [int(word) for word in ip("netns", "pids", self._names[number]).split()]

    def power_off(self, number):
        """Kill all of a host's processes, of which the other hosts hear nothing."""

        def is_empty():
            for pid in (found := self.process_ids(number)):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            return not found

        self.cut_off(number)
        wait_until(is_empty, "the end of a host's processes")
