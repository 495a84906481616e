"""The processes that make up a job."""

import contextlib
import os
import random
import re
import shlex
import socket
from collections.abc import Sequence
from dataclasses import dataclass, field

from sampan._errors import ArgumentValueError, Error
from sampan.cluster._launch.hosts import Host
from sampan.cluster._launch.node import PYTHON

SAMPAN = [PYTHON, "-m", "sampan"]
DEFAULT_PORT = 7164


@dataclass
class Task:
    """A process to start. A job ends when all that are not servers have."""

    title: str
    command: list[str]  # with none, it only shows that its host can still be reached
    variables: dict[str, str]
    host: Host | None = None  # None is this machine
    serves: bool = False
    outlasts: bool = False  # it serves other launchers' trainers too, and ends only after them
    dialled_as: str | None = None  # the name by which other machines reach it
    node: int | None = None  # for the workspace's nodefile
    log_folder: str | None = None
    sharers: int = 1  # the processes among which the host's cores are divided
    logins: dict[str, list[str]] = field(default_factory=dict)  # mpirun's ssh options, by host


@dataclass
class Servers:
    """The servers' settings, on which they and the trainers must agree."""

    port: int
    ports_num: int
    ports_num_for_sparse: int
    nics: str | None = None
    insecure: bool = False
    variables: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.port + self.ports_num + self.ports_num_for_sparse > 65536:
            raise ArgumentValueError(f"the ports from {self.port} on would go beyond 65535")

    def flags(self, trainers: int) -> dict[str, str]:
        """Return the classic flags."""
        return {
            "port": str(self.port),
            "ports_num": str(self.ports_num),
            "ports_num_for_sparse": str(self.ports_num_for_sparse),
            "num_gradient_servers": str(trainers),
        }

    def server_task(self, title: str, address: str, trainers: int) -> Task:
        """Return the server that the trainers reach at an address."""
        command = [*SAMPAN, "pserver", *(f"--{k}={v}" for k, v in self.flags(trainers).items())]
        command.append(f"--nics={self.nics}" if self.nics else f"--listen={address}")
        if self.insecure:
            command.append("--insecure")
        return Task(title, command, self.variables, serves=True)

    def trainer_task(
        self, command: list[str], rank: int, trainers: int, addresses: Sequence[str]
    ) -> Task:
        """Return a trainer, with the variables that tell it of the job."""
        flags = {**self.flags(trainers), "pservers": ",".join(addresses), "trainer_id": str(rank)}
        variables = {f"PADDLE_INIT_{name.upper()}": value for name, value in flags.items()}
        if taken := sorted(variables.keys() & self.variables.keys()):
            raise ArgumentValueError(
                f"--env names {taken[0]}, which the launcher sets itself; use its options, such as "
                "--port and -n"
            )
        return Task(f"trainer {rank}", command, {**self.variables, **variables})


def trainer_command(words: Sequence[str], save_dir: str | None, remote: bool = True) -> list[str]:
    """Return the command for `train FLAGS`, `SCRIPT.py ARGUMENTS` or any other program."""
    if words[0] == "train":
        saves = any(word.lstrip("-").partition("=")[0] == "save_dir" for word in words)
        own = ["--local=0"] if remote else []
        own += [f"--save_dir={save_dir}"] if save_dir and not saves else []
        return [*SAMPAN, "train", *own, *words[1:]]
    return [PYTHON, *words] if words[0].lower().endswith(".py") else list(words)


def server_job(
    command: list[str], hosts: Sequence[Host | None], per_host: int, servers: Servers
) -> list[Task]:
    """Return a server for each machine, and `per_host` trainers for each entry of `hosts`."""
    addresses = [host.name if host else "127.0.0.1" for host in hosts]
    machines = list(dict.fromkeys(addresses))
    near = [address for address in addresses if Host(address).is_loopback()]
    if 0 < len(near) < len(hosts):
        raise ArgumentValueError(
            f"the other hosts cannot reach a server at {near[0]}; list this machine by the name or "
            "the address that they know"
        )
    trainers, tasks = len(hosts) * per_host, []
    for index, address in enumerate(machines):
        tasks.append(servers.server_task(f"server {index}", address, trainers))
        tasks[-1].host = hosts[addresses.index(address)]
        tasks[-1].dialled_as = address if len(machines) > 1 and not near else None
    for rank in range(trainers):
        node = rank // per_host
        task = servers.trainer_task(command, rank, trainers, machines)
        task.host, task.sharers = hosts[node], addresses.count(addresses[node]) * per_host
        task.node = node if task.host else None
        tasks.append(task)
    return tasks


def allreduce_job(
    command: list[str],
    hosts: Sequence[Host | None],
    per_host: int,
    variables: dict[str, str],
    workspace: str,
) -> list[Task]:
    """Return one `mpirun` on the first host, in words that Open MPI and MPICH both take.

    MPI does not notice a host that falls silent, so the launcher stays logged in to the others.
    """
    # Bound to one core each, as Open MPI would have it, ranks could not use their threads.
    words = ["mpirun", "-n", str(len(hosts) * per_host), "--bind-to", "none"]
    if names := [host.name for host in hosts if host]:
        slots = (f"{name}:{names.count(name) * per_host}" for name in dict.fromkeys(names))
        words += ["-host", ",".join(slots)]
    others = [host for at, host in enumerate(hosts) if host and 0 < at == names.index(host.name)]
    # mpirun would look for the first host's path on every host, whose homes may differ.
    words += ["-wdir", "/"] if others else []
    enter = f"cd && cd {_in_shell(workspace)} || exit; " if others else ""
    if ":" in command:
        raise ArgumentValueError("mpirun takes the argument ':' as its own; pass it as --name=:")
    # Values must stay off command lines, which every user of a machine can read. MPICH brings all
    # variables to the other hosts, and Open MPI those that begin with OMPI_, so they travel under
    # such names. (Its mca_base_env_list loses a value that holds "=", and MPICH refuses its -x.)
    variables = {"PYTHONUNBUFFERED": "1", **variables}
    renamed = {f"OMPI_SAMPAN_{name}": value for name, value in variables.items()}
    exports = "".join(f'export {name}="$OMPI_SAMPAN_{name}"; ' for name in variables)
    words += ["sh", "-c", f'{enter}{exports}exec "$@"', "sh", *command]
    more_ranks_than_cores = {
        "OMPI_MCA_rmaps_base_oversubscribe": "1",  # Open MPI 4
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",  # Open MPI 5
    }
    whole_names = {
        "OMPI_MCA_orte_keep_fqdn_hostnames": "1",
        "PRTE_MCA_prte_keep_fqdn_hostnames": "1",
        # Or Open MPI 5 would not know its own host by another name, and would log in to it.
        "PRTE_MCA_prte_do_not_resolve": "0",
    }
    own = {**more_ranks_than_cores, **(whole_names if others else {}), **variables, **renamed}
    logins = {host.name: host.ssh_options() for host in others}
    return [
        Task("mpirun", words, own, hosts[0], node=0 if hosts[0] else None, logins=logins),
        *(Task("ssh", [], {}, host, serves=True, node=names.index(host.name)) for host in others),
    ]


def _in_shell(folder: str) -> str:
    """Quote a path, but for a leading ~ or ~user."""
    first, slash, rest = folder.partition("/")
    if re.fullmatch(r"~[\w.-]*", first, re.ASCII):
        return first + slash + (rest and shlex.quote(rest))
    return shlex.quote(os.path.join(".", folder))


def free_ports(count: int) -> int:
    """Return the first of so many free ports on loopback, so that local jobs can run together."""
    for _ in range(100):
        # Below the ports that the system gives to outgoing connections.
        first = random.SystemRandom().randrange(10_000, 32_000)
        with contextlib.suppress(OSError, OverflowError):
            for port in range(first, first + count):
                with socket.socket() as probe:
                    probe.bind(("127.0.0.1", port))
            return first
    raise Error(f"found no {count} free ports in a row; choose the first with --port")
