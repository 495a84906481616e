"""Start a training job on this machine or over ssh, or print its Kubernetes manifests.

COMMAND is `SCRIPT.py ARGUMENTS`, `train FLAGS` or any other program. The trainers sum their
gradients by all-reduce unless --servers is given. Ctrl-C stops everything that was started.
"""

import argparse
import json
import os
import re
import shlex
import sys
import tempfile
import time
from collections.abc import Sequence

from sampan._errors import ArgumentValueError
from sampan.cli._options import at_least
from sampan.cluster._etcd.client import parse_endpoints
from sampan.cluster._launch import hosts, plan, pod
from sampan.cluster._launch.kubernetes import KubernetesJob
from sampan.cluster._launch.supervisor import Supervisor

_MOST_TRAINERS = 4096
# Options that would be lost without any of certain others.
_NEEDS = {
    "image name namespace volume_claim config_dir prepare tls_secret cpus memory": "kubernetes",
    "num_pservers": "etcd",
    "port ports_num ports_num_for_sparse nics insecure": "servers kubernetes pod",
    "root_dir python ssh": "hosts",
    "account": "pod",
}
# Options that would be lost with any of certain others.
_EXCLUDED = {
    "job_dispatch_package job_workspace log_dir": "kubernetes pod",
    "ports_num ports_num_for_sparse": "etcd",
}


def main(arguments: list[str]) -> int:
    """Run the command."""
    options, words = _parse(arguments)
    if options.kubernetes:
        print(json.dumps(_manifests(options, words), indent=2))
        return 0
    variables = {name: os.environ[name] if value is None else value for name, value in options.env}
    supervisor = Supervisor(ssh=options.ssh, python=options.python, grace=options.grace)
    if options.pod:
        with tempfile.TemporaryDirectory(prefix="sampan-") as supervisor.folder:
            command, servers = plan.trainer_command(words, "output"), _servers(options, variables)
            return supervisor.run(
                pod.pod_job(command, options.trainers, servers, options.account, supervisor.folder)
            )

    machines = hosts.parse_hosts(options.hosts) if options.hosts is not None else []
    places: Sequence[hosts.Host | None] = machines or [None]
    command = plan.trainer_command(words, "output" if machines else None)
    supervisor.folder = _workspace(options, machines)
    if options.servers:
        if not machines and options.port is None:
            options.port = plan.free_ports(options.ports_num + options.ports_num_for_sparse)
        if options.nics not in (None, "", "lo") or not all(one.is_loopback() for one in machines):
            has_tls = bool(variables.get("SAMPAN_TLS_CERT"))
            has_tls |= not machines and bool(os.environ.get("SAMPAN_TLS_CERT"))
            _require_consent(options, has_tls, "--env SAMPAN_TLS_CERT=..., _KEY and _CA")
        tasks = plan.server_job(command, places, options.trainers, _servers(options, variables))
    else:
        tasks = plan.allreduce_job(command, places, options.trainers, variables, supervisor.folder)
    for task in tasks:
        task.log_folder = options.log_dir or ("log" if machines else None)
    if options.job_dispatch_package is not None:
        print(f"sampan launch: the workspace is {supervisor.folder}", file=sys.stderr, flush=True)
        supervisor.dispatch(options.job_dispatch_package, machines)
    return supervisor.run(tasks)


def _workspace(options: argparse.Namespace, machines: list[hosts.Host]) -> str:
    package = options.job_dispatch_package
    if package is None:
        return options.job_workspace or os.getcwd()
    if not machines or options.job_workspace or not os.path.isdir(package):
        raise ArgumentValueError(
            f"--job_dispatch_package={package} must name a folder to copy to the --hosts, and "
            "cannot go with --job_workspace"
        )
    name = f"JOB{time.strftime('%Y%m%d%H%M%S')}-{os.getpid()}"
    return str(os.path.join(options.root_dir, name))


def _servers(options: argparse.Namespace, variables: dict[str, str]) -> plan.Servers:
    ports = options.port or plan.DEFAULT_PORT, options.ports_num, options.ports_num_for_sparse
    return plan.Servers(*ports, options.nics, options.insecure, variables)


def _require_consent(options: argparse.Namespace, has_tls: bool, how: str) -> None:
    if not (has_tls or options.insecure):
        raise ArgumentValueError(
            f"the servers would listen beyond loopback; give them certificates ({how}), or "
            "--insecure on a network that you trust"
        )


def _manifests(options: argparse.Namespace, words: list[str]) -> object:
    if not options.image:
        raise ArgumentValueError("--kubernetes needs the --image that holds Sampan")
    names = ("volume_claim", "config_dir", "prepare", "tls_secret", "cpus", "memory", "grace")
    variables = dict(options.env)
    job = KubernetesJob(
        *(options.name, options.namespace, options.image, words, options.trainers, variables),
        **{name: getattr(options, name) for name in names},
    )
    if options.etcd or options.servers or options.trainers > 1:
        _require_consent(options, bool(options.tls_secret), "--tls-secret")
    if options.etcd:
        parse_endpoints(options.etcd)  # a password in them must not reach the manifests
        items = job.fault_tolerant(options.etcd, options.num_pservers, _servers(options, {}))
    elif options.servers or options.trainers > 1:
        items = job.fixed(_servers(options, {}))
    else:
        items = job.single()
    if secret := [name for name, value in variables.items() if value is None]:
        print(
            f"sampan launch: the pods take {', '.join(secret)} from a secret. Write NAME=VALUE "
            f"lines in a file, and run: kubectl create secret generic {job.env_secret()} "
            f"--namespace={shlex.quote(job.namespace)} --from-env-file=FILE",
            file=sys.stderr,
        )
    return {"apiVersion": "v1", "kind": "List", "items": items}


def _parse(arguments: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Return the options, with the defaults of a settings file or a pod, and the command."""
    parser = _parser()
    options, unknown = parser.parse_known_args(arguments)
    workspace = options.job_dispatch_package or options.job_workspace
    if workspace and options.hosts is None and os.path.exists("conf.py"):
        options.settings = options.settings or "conf.py"
    defaults = {}
    if options.pod:
        defaults = {key: os.environ[v] for key, v in pod.OPTIONS.items() if os.environ.get(v)}
    elif options.settings:
        defaults = hosts.read_settings(options.settings)
    first = [f"--{name}={value}" for name, value in defaults.items()]
    first += ["--servers", f"--settings={options.settings}"] if options.settings else []
    options, unknown = parser.parse_known_args(first + arguments)
    words = options.command[1:] if options.command[:1] == ["--"] else options.command
    if unknown and not (options.settings or options.pod):
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if unknown:  # the classic launchers take no command, and pass such flags to the trainers
        words = ["train", *unknown, *words]
    if not words:
        parser.error("give the trainers' command, such as train.py, or train --config=conf.py")
    if options.trainers > _MOST_TRAINERS:
        parser.error(f"-n is {options.trainers}, but the most is {_MOST_TRAINERS}")
    if options.etcd and not options.kubernetes:
        parser.error("--etcd needs --kubernetes, which restarts the processes that die")
    for name, value in options.env:
        if value is None and not options.kubernetes and name not in os.environ:
            parser.error(f"--env {name} passes a variable on, but it is not set")
    _refuse_idle_options(parser, options)
    return options, words


def _refuse_idle_options(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    defaults = parser.parse_args([])

    def given(names: str) -> list[str]:
        changed = [one for one in names.split() if getattr(options, one) != getattr(defaults, one)]
        return [f"--{one.replace('_', '-')}" for one in changed]

    for names, needed in _NEEDS.items():
        if given(names) and not given(needed):
            parser.error(f"{given(names)[0]} needs --{needed.split()[0]}")
    for names, others in _EXCLUDED.items():
        if given(names) and given(others):
            parser.error(f"{given(names)[0]} cannot go with {given(others)[0]}")
    if sum(map(bool, (options.hosts, options.kubernetes, options.pod))) > 1:
        parser.error("give only one of --hosts (or --settings), --kubernetes and --pod")


def _variable(text: str) -> tuple[str, str | None]:
    name, equals, value = text.partition("=")
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE or NAME, but the name is {name!r}")
    return name, value if equals else None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("sampan launch", description=__doc__, allow_abbrev=False)
    group: argparse._ActionsContainer = parser

    def add(name: str, text: str, default: object = None, **settings: object) -> None:
        text += "" if default in (None, []) else " (default %(default)s)"
        names = [f"--{name}", f"--{name.replace('_', '-')}", f"--{name.replace('-', '_')}"]
        first, *others = dict.fromkeys(names)
        action = group.add_argument(first, help=text, default=default, **settings)  # type: ignore[arg-type]
        for other in others:
            hidden = {"dest": action.dest, "help": argparse.SUPPRESS, "default": argparse.SUPPRESS}
            group.add_argument(other, **(settings | hidden))  # type: ignore[arg-type]

    count, switch = {"type": at_least(1), "metavar": "N"}, {"action": "store_true"}
    text = "trainers on each host, or pods (default 1)"
    parser.add_argument("-n", "--trainers", type=at_least(1), default=1, metavar="N", help=text)
    add("env", "set or pass on a variable", [], action="append", type=_variable, metavar="K[=V]")
    add("log-dir", "a folder for the logs (over ssh: log)", metavar="DIR")
    add("grace", "seconds that a process has to stop", 30, type=at_least(0), metavar="N")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND")

    group = parser.add_argument_group("parameter servers")
    add("servers", "train through a server on each host", **switch)
    add("port", f"the first port (default {plan.DEFAULT_PORT}; locally, a free one)", **count)
    add("ports_num", "shards of dense parameters on each server", 1, **count)
    add("ports_num_for_sparse", "shards of sparse tables", 1, type=at_least(0), metavar="N")
    add("nics", "interfaces to listen on")
    add("insecure", "let servers listen beyond loopback without TLS", **switch)

    group = parser.add_argument_group("over ssh")
    add("hosts", "[user@]host[:ssh port], separated by commas")
    add("settings", "a classic conf.py with HOSTS; implies --servers", metavar="FILE")
    add("job_dispatch_package", "a folder to copy to each host as the workspace", metavar="DIR")
    add("job_workspace", "a workspace that each host has (default: this folder)", metavar="DIR")
    add("root_dir", "where copied workspaces go", "~/sampan-jobs", metavar="DIR")
    add("python", "the hosts' Python that has Sampan", "python3", metavar="PATH")
    add("ssh", "the ssh command, with any options", "ssh", type=shlex.split, metavar="COMMAND")

    group = parser.add_argument_group("Kubernetes")
    add("kubernetes", "print manifests for kubectl apply, and start nothing", **switch)
    add("image", "the container image")
    add("name", "the job's name", "sampan")
    add("namespace", "its namespace", "default")
    add("volume-claim", "a claim to mount at /job; the job's folder is /job/NAME", metavar="NAME")
    add("config-dir", "the working folder, within the job's", metavar="DIR")
    add("prepare", "a shell command that first splits the data", metavar="COMMAND")
    add("tls-secret", "a secret with tls.crt, tls.key and ca.crt", metavar="NAME")
    add("cpus", "cores for each trainer's pod", **count)
    add("memory", "memory for each trainer's pod, such as 8Gi", metavar="SIZE")
    add("etcd", "make the job fault-tolerant, with these etcd endpoints", metavar="URLS")
    add("num-pservers", "servers of a fault-tolerant job", 1, **count)
    add("pod", "inside a pod: find the others, and start a server and a trainer", **switch)
    add("account", "a pod's token and ca.crt", pod.SERVICE_ACCOUNT, metavar="DIR")
    return parser
