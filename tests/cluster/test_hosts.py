"""Jobs on four hosts that share only a bridge and the installed programs.

Each has its own address, name, user, sshd, home folder and certificate.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys

import hosts_trainer
import numpy as np
import psutil
import pytest
from certificates import Authority
from cluster_processes import SAMPAN, Processes, wait_until
from etcd_cluster import EtcdCluster, events, read_key
from namespaces import Network
from recoverable_job import Job

import sampan

pytestmark = [
    pytest.mark.hosts,
    pytest.mark.skipif("SAMPAN_TEST_HOSTS" not in os.environ, reason="run by make test-hosts"),
]

# `ip netns exec` has made a mount namespace, so only this command sees these mounts.
BOOT = """
set -e; hostname "$1"; disk=$2; shift 2
mount --bind "$disk/hosts" /etc/hosts
mount --bind "$disk/passwd" /etc/passwd
mount -t tmpfs none /dev/shm
mount -t tmpfs -o mode=755 none /run; mkdir /run/sshd
mount --bind "$disk" /mnt
mount -t tmpfs none "$(dirname "$disk")"
exec "$@"
"""
TLS = {f"SAMPAN_TLS_{kind.upper()}": f"/mnt/own.{kind}" for kind in ("cert", "key", "ca")}
WITH_TLS = ["--servers", *(f"--env={name}={path}" for name, path in TLS.items())]
MODES = pytest.mark.parametrize("mode", [[], WITH_TLS], ids=["all-reduce", "servers under TLS"])


class Hosts:
    """Host k is userk@nodek.test:220k. Its disk is at /mnt, and its own short name is unknown."""

    def __init__(self, network, processes):
        self.network, self.folder = network, processes.folder
        self.names = [f"node{k + 1}" for k in range(len(network.addresses))]
        self.homes, self.prefixes = [], []
        self._authority = Authority("job")
        for key in ("host", "user"):
            keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / key]
            subprocess.run(keygen, check=True)
        (self.folder / "known").write_text(f"* {(self.folder / 'host.pub').read_text()}")
        lines = [f"IdentityFile {self.folder}/user", f"UserKnownHostsFile {self.folder}/known"]
        for number, (name, address) in enumerate(zip(self.names, network.addresses, strict=True)):
            lines += [f"Host {name}.test", f"HostName {address}"]
            self._install(number)
            sshd = ["/usr/sbin/sshd", "-D", "-e", "-f", "/mnt/sshd_config"]
            processes.start(*self.prefixes[number], *sshd).wait_for_output("Server listening")
        (self.folder / "ssh_config").write_text("\n".join(lines) + "\n")

    def launch(self, processes, *arguments):
        (package := processes.folder / "package").mkdir()
        shutil.copy(hosts_trainer.__file__, package)
        listed = ",".join(f"user{k}@node{k}.test:220{k}" for k in range(1, len(self.names) + 1))
        options = ["--ssh", shlex.join(["ssh", "-F", f"{self.folder}/ssh_config"])]
        options += ["--hosts", listed, "--python", sys.executable, "--grace=2"]
        options += ["--job_dispatch_package", package, f"--root_dir=~/{processes.folder.name}"]
        return processes.start(*SAMPAN, "launch", *options, *arguments)

    def workspace(self, number, processes):
        [found] = (self.homes[number] / processes.folder.name).iterdir()
        return found

    def wait_until_idle(self, numbers, timeout):
        def running():
            ids = {pid for number in numbers for pid in self.network.process_ids(number)}
            found = psutil.process_iter(["name", "cmdline"])
            return [one.info for one in found if one.pid in ids and one.info["name"] != "sshd"]

        wait_until(lambda: not running(), lambda: f"the end of {running()}", timeout)

    def _install(self, number):
        name, user = self.names[number], f"user{number + 1}"
        disk = self.folder / "disks" / name
        (keys := disk / user / ".ssh").mkdir(parents=True)
        for source, target in [("user", "id_ed25519"), ("user.pub", "authorized_keys")]:
            shutil.copy(self.folder / source, keys / target)
        shutil.copy(self.folder / "known", keys / "known_hosts")
        self._authority.issue(disk, "own", self.network.addresses[number], f"{name}.test")
        known = zip(self.network.addresses, self.names, strict=True)
        variables = {name: os.environ.get(name, "") for name in ("PYTHONPATH", "LD_LIBRARY_PATH")}
        variables |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
        variables |= {"SAMPAN_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "TMPDIR": "/mnt"}
        files = {
            "hosts": ["127.0.0.1 localhost", *(f"{at} {host}.test" for at, host in known)],
            "passwd": [
                f"{user}:*:0:0::/mnt/{user}:/bin/sh",
                "sshd:*:100:65534::/run/sshd:/bin/false",
            ],
            "sshd_config": [
                f"ListenAddress {self.network.addresses[number]}:220{number + 1}",
                f"HostKey {self.folder}/host",
                "PidFile none",
                "StrictModes no",
                "AuthenticationMethods publickey",
                "SetEnv " + " ".join(f'"{key}={value}"' for key, value in variables.items()),
            ],
        }
        for file, lines in files.items():
            (disk / file).write_text("\n".join(lines) + "\n")
        self.homes.append(disk / user)
        boot = ("unshare", "--uts", "--ipc", "sh", "-c", BOOT, "sh", name, disk)
        self.prefixes.append((*self.network.prefixes[number], *boot))


@pytest.fixture
def hosts(tmp_path_factory):
    with Network(4) as network, Processes(tmp_path_factory.mktemp("hosts")) as daemons:
        yield Hosts(network, daemons)


@MODES
def test_four_hosts_equal_the_local_run(hosts, processes, mode):
    hosts.launch(processes, *mode, "hosts_trainer.py").finish()
    hosts.wait_until_idle(range(4), 10)
    each = [hosts_trainer.batches_of(rank) for rank in range(4)]
    joined = [[one for own in each if i < len(own) for one in own[i]] for i in range(4)]
    with sampan.scope():
        initial = hosts_trainer.train(list, True, 0)
    expected = hosts_trainer.train(lambda: joined, True)
    workspaces = [hosts.workspace(rank, processes) for rank in range(4)]
    first, *others = (dict(np.load(one / f"rank-{k}.npz")) for k, one in enumerate(workspaces))
    for name, values in expected.items():
        assert np.abs(values - initial[name]).max() > 1e-4, name
        np.testing.assert_allclose(first[name], values, 1e-5, 1e-6, err_msg=name)
    for other in others:
        np.testing.assert_equal(other, first)
    for rank, workspace in enumerate(workspaces):
        assert [path.name for path in workspace.glob("*.npz")] == [f"rank-{rank}.npz"]
        assert (workspace / "nodefile").read_text() == f"{rank}\n"


def start_endless(hosts, processes, mode):
    job = hosts.launch(processes, *mode, "hosts_trainer.py", "endless")
    for name in hosts.names:
        job.wait_for_output(f"{name} is training")
    return job


@MODES
def test_nothing_outlives_a_killed_launcher(hosts, processes, mode):
    start_endless(hosts, processes, mode).kill()
    hosts.wait_until_idle(range(4), 30)


@MODES
def test_a_fixed_job_ends_when_a_host_is_cut_off(hosts, processes, mode):
    job = start_endless(hosts, processes, mode)
    # So that the host gives up on a connection after half a minute, and not a quarter of an hour.
    hurry = "echo 6 > /proc/sys/net/ipv4/tcp_retries2"
    subprocess.run([*hosts.network.prefixes[2], "sh", "-c", hurry], check=True)
    hosts.network.cut_off(2)
    # The launcher notices the loss, or Open MPI 5 does before it.
    blame = r"on node3\.test ended with status 255|Remote daemon: .* on node node3"
    assert re.search(blame, job.finish(255, 120))
    # A rank that is cut off is left to MPI's daemon.
    hosts.wait_until_idle(range(4) if mode else [0, 1, 3], 30)


def test_a_fault_tolerant_job_outlives_a_host(hosts, processes):
    network = hosts.network
    etcd = EtcdCluster(processes, 3, network.addresses[:3], hosts.prefixes[:3])
    job = Job(processes, etcd.endpoints(), ttl=5)
    tls = [f"{name}={path}" for name, path in TLS.items()]
    on = [{"prefix": (*prefix, "env", *tls)} for prefix in hosts.prefixes]
    serving = ["--listen=0.0.0.0", "--num-pservers=2", "--checkpoint-interval=1s"]
    job.add_master("master", "--listen=node1.test", **on[0])
    for number in range(2):
        job.add_server(f"server {number}", *serving, **on[number])
    for number in range(4):
        job.add_trainer(f"trainer {number}", "--batch-seconds=0.05", **on[number])
    job.wait_for_progress(10)
    job.add_master("spare master", "--listen=node3.test", **on[2])
    job.add_server("spare server", *serving, **on[3])

    def all_work(names, since):
        done = events(job.endpoints, "done")[since:]
        return {event["trainer"].split(":")[0] for event in done} == set(names)

    job.wait_until(lambda: all_work(hosts.names, 0), "all trainers")

    # With it go an etcd member, the master, a server and a trainer.
    for name in ("master", "server 0", "trainer 0"):
        del job.members[name]
    network.power_off(0)
    job.wait_for_progress(40)
    held = [read_key(job.endpoints, key, 5) for key in ("/master/addr", "/ps/0", "/ps/1")]
    assert sorted(one.decode().split(":")[0] for one in held) == network.addresses[1:]
    before = len(events(job.endpoints, "done"))
    job.wait_until(lambda: all_work(hosts.names[1:], before), "the other trainers")
    job.wait_for_progress(60)
    assert max(job.finish()) < 0.1
