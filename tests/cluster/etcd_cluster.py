"""Real etcd members for tests, and what a finished job's history must show."""

import collections

from cluster_processes import free_ports, wait_until

from sampan import master
from sampan.cluster._etcd.client import Etcd
from sampan.cluster._rpc.transport import UnreachableError


class EtcdCluster:
    """`prefixes` go before each member's command; with the files `tls`, clients need theirs."""

    def __init__(self, processes, size=1, hosts=None, prefixes=None, tls=None, flags=()):
        if tls:
            files = {"cert": tls["cert"], "key": tls["key"], "trusted-ca": tls["ca"]}
            flags = [*flags, "--client-cert-auth", *(f"--{k}-file={v}" for k, v in files.items())]
        self._processes = processes
        hosts, first = hosts or ["127.0.0.1"] * size, free_ports(2 * size)
        scheme = "https" if tls else "http"
        self.urls = [f"{scheme}://{host}:{first + i}" for i, host in enumerate(hosts)]
        peers = [f"http://{host}:{first + size + i}" for i, host in enumerate(hosts)]
        self.commands = [
            [
                *(prefixes[i] if prefixes else ()),
                "etcd",
                f"--name=m{i}",
                f"--data-dir={processes.folder}/etcd-{first + i}",
                f"--listen-client-urls={self.urls[i]}",
                f"--advertise-client-urls={self.urls[i]}",
                f"--listen-peer-urls={peers[i]}",
                f"--initial-advertise-peer-urls={peers[i]}",
                "--initial-cluster=" + ",".join(f"m{j}={peer}" for j, peer in enumerate(peers)),
                *flags,
            ]
            for i in range(size)
        ]
        self.members = [processes.start(*command) for command in self.commands]
        for member in self.members:
            member.wait_for_output("ready to serve client requests")

    def endpoints(self, job=""):
        return ",".join(f"{url}/{job}" for url in self.urls)

    def restart(self, index):
        self.members[index].kill()
        self.members[index].wait()
        self.members[index] = self._processes.start(*self.commands[index])


def read_key(endpoints, key, timeout=60):
    """Return a key's value, or None also while etcd does not answer."""
    etcd = Etcd(endpoints, timeout)
    try:
        return etcd.get(key)
    except UnreachableError:
        return None
    finally:
        etcd.close()


def events(endpoints, kind):
    return [event for event in master.history(endpoints, 60) if event["event"] == kind]


def wait_for_events(endpoints, kind, count=1):
    wait_until(lambda: len(events(endpoints, kind)) >= count, f"{count} events {kind!r}")


def assert_each_task_done_once(endpoints, tasks, passes):
    history = master.history(endpoints, 60)
    assert [event["number"] for event in history] == list(range(len(history)))
    done = collections.Counter((e["pass"], e["task"]) for e in history if e["event"] == "done")
    assert done == {(pass_id, task): 1 for pass_id in range(passes) for task in range(tasks)}
    holders = {}
    for event in history:
        if event["event"] == "taken":
            assert event["task"] not in holders, f"two trainers at once: {event}"
            holders[event["task"]] = event["trainer"]
        elif "task" in event:
            holders.pop(event["task"], None)
