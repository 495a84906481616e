import getpass
import json
import os
import re
import shlex
import shutil
import signal
import struct
import subprocess
import sys
import uuid
from pathlib import Path

import psutil
import pytest
from cluster_processes import MPI_ON_LOOPBACK, SAMPAN, Processes, free_ports, wait_until

from sampan import cli
from sampan.cluster._launch import hosts, node, plan, supervisor

TRAINER = Path(__file__).with_name("launched_trainer.py")
AWKWARD = "a b'c\" $(touch x) `y`; é"
HOSTS = ("127.0.0.1", "127.0.0.2")


def launch(processes, *arguments):
    return processes.start(*SAMPAN, "launch", *arguments, env=MPI_ON_LOOPBACK)


def reports(output):
    found = re.findall(r"rank (\d) of 2: (\{.*\})", output)
    assert sorted(rank for rank, _ in found) == ["0", "1"], output
    return [json.loads(text) for _, text in sorted(found)]


def assert_trained_together(output):
    expected = {"w": 0.6, "arguments": [AWKWARD], "note": AWKWARD, "data": None}
    assert reports(output) == [expected] * 2


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def lingering(job, folder):
    """Return the ids of the trainers and their children, once all run."""
    job.wait_for(lambda: len(list(folder.glob("*.pid"))) == 4, "the trainers' start")
    return [int(path.stem) for path in folder.glob("*.pid")]


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    """An sshd on two loopback addresses, each with a home of its own. Gives the options for it."""
    folder, port = tmp_path_factory.mktemp("sshd"), free_ports()
    for key in ("host", "user"):
        keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key]
        subprocess.run(keygen, check=True)
    lines = [f"ListenAddress {host}:{port}" for host in HOSTS]
    lines += [f"HostKey {folder}/host", f"AuthorizedKeysFile {folder}/user.pub", "PidFile none"]
    lines += ["StrictModes no", "PasswordAuthentication no", "KbdInteractiveAuthentication no"]
    variables = {**MPI_ON_LOOPBACK, "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    for host in HOSTS:
        (folder / host).mkdir()
        settings = " ".join(f'"{k}={v}"' for k, v in {**variables, "HOME": folder / host}.items())
        lines += [f"Match LocalAddress {host}", f"SetEnv {settings}"]
    (folder / "config").write_text("\n".join(lines) + "\n")
    (folder / "known").write_text(f"* {(folder / 'host.pub').read_text()}")
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # the package leaves this to its service
    ssh = ["ssh", "-F", "none", "-i", f"{folder}/user", f"-oUserKnownHostsFile={folder}/known"]
    with Processes(folder) as processes:
        processes.start("/usr/sbin/sshd", "-D", "-e", "-f", folder / "config").wait_for_port(port)
        yield Sshd(folder, port, ["--ssh", shlex.join(ssh), "--python", sys.executable])


class Sshd:
    def __init__(self, homes, port, options):
        self.homes, self.options = homes, options
        self.hosts = [f"{getpass.getuser()}@{host}:{port}" for host in HOSTS]
        self.both = [*options, "--hosts", ",".join(self.hosts)]


@pytest.mark.parametrize("mode", [[], ["--servers"]], ids=["all-reduce", "servers"])
def test_local_trainers_equal_one_on_the_joined_batch(processes, request, mode):
    if not mode:
        request.getfixturevalue("mpi")
    job = launch(processes, "-n", 2, *mode, "--env", f"NOTE={AWKWARD}", TRAINER, AWKWARD)
    assert_trained_together(job.finish())
    assert [path.name for path in processes.folder.iterdir()] == [job.log.name]


def test_a_package_is_dispatched_and_trained_over_ssh(processes, sshd):
    package = processes.folder / "my job"
    package.mkdir()
    shutil.copy(TRAINER, package)
    options = ["--servers", "--port", free_ports(2), "--job_dispatch_package", package]
    options += ["--root_dir", "~/all my jobs", "--env", f"NOTE={AWKWARD}"]
    job = launch(processes, *sshd.both, *options, TRAINER.name, AWKWARD)
    assert_trained_together(job.finish())
    for rank, host in enumerate(HOSTS):
        [workspace] = (sshd.homes / host / "all my jobs").iterdir()
        assert (workspace / "nodefile").read_text() == f"{rank}\n"
        for name in ("train.log", "paddle_trainer.INFO"):
            assert f"rank {rank} of 2" in (workspace / "log" / name).read_text()
        for name in ("server.log", "paddle_pserver2.INFO"):
            assert host in (workspace / "log" / name).read_text()


def test_all_reduce_starts_over_ssh(mpi, processes, sshd):
    options = ["--hosts", sshd.hosts[0], "-n", 2, "--env", f"NOTE={AWKWARD}"]
    assert_trained_together(launch(processes, *sshd.options, *options, TRAINER, AWKWARD).finish())


# Like ssh, it notes how it was called, and runs the command in the home folder of the host.
NOTING_SSH = """#!/bin/sh
words=$*; while [ "${{1%.invalid}}" = "$1" ] && [ "$1" != localhost ]; do shift; done
export HOME={homes}/$1; shift; cd && echo "$words" >> logins && exec sh -c "$*"
"""


def test_all_reduce_logs_in_as_each_host_is_listed_and_finds_its_workspace(mpi, processes):
    folder = processes.folder
    for name in ("bin", "localhost", "second.invalid"):
        (folder / name).mkdir()
    (folder / "bin" / "ssh").write_text(NOTING_SSH.format(homes=folder))
    (folder / "bin" / "ssh").chmod(0o755)
    options = ["--hosts=localhost,you@second.invalid:2222", "--python", sys.executable]
    options += ["--job_dispatch_package=bin", "--root_dir=~/my 'jobs'"]
    variables = MPI_ON_LOOPBACK | {"PATH": f"{folder}/bin:{MPI_ON_LOOPBACK['PATH']}"}
    command = ["sh", "-c", "echo $OMPI_COMM_WORLD_RANK > rank"]
    processes.start(*SAMPAN, "launch", *options, *command, env=variables).finish()
    for rank, host in enumerate(["localhost", "second.invalid"]):
        [workspace] = (folder / host / "my 'jobs'").iterdir()
        assert [(workspace / name).read_text() for name in ("rank", "nodefile")] == [
            f"{rank}\n"
        ] * 2
    logins = (folder / "second.invalid" / "logins").read_text().splitlines()
    assert len(logins) == 3  # to copy, to watch, and by mpirun
    assert all("-l you -p 2222" in login for login in logins)


SHOW_TOKEN = """
import os, sys, time
sys.stdout.write(f"got {os.environ['TOKEN'][::-1]}\\n")
time.sleep(600)
"""
# Like ssh, it starts from a bare environment. Its "host" is the network namespace of mpirun.
MOCK_SSH = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done; shift
exec env -i HOME="$HOME" PATH="$PATH" sh -c "$*"
"""


@pytest.mark.parametrize("where", ["here", "two hosts", "servers over ssh"])
def test_a_variable_reaches_all_trainers_and_no_command_line(processes, request, sshd, where):
    token, options = f"{uuid.uuid4().hex} a;b=c", [*sshd.both, "--servers", "--port", free_ports(2)]
    if where != "servers over ssh":
        request.getfixturevalue("mpi")
        options = ["-n", 2]
    if where == "two hosts":
        (mock := processes.folder / "mock").write_text(MOCK_SSH)
        mock.chmod(0o755)
        login = shlex.join(["sh", "-c", 'for last; do :; done; eval "$last"', "ssh"])
        options = ["--hosts=localhost,second.invalid", "--ssh", login, "--python", sys.executable]
        options += [
            f"--env={name}_agent={mock}" for name in ("OMPI_MCA_plm_rsh", "PRTE_MCA_plm_ssh")
        ]
    command = [*options, "--grace=1", "--env=TOKEN", sys.executable, "-c", SHOW_TOKEN]
    job = processes.start(*SAMPAN, "launch", *command, env={**MPI_ON_LOOPBACK, "TOKEN": token})
    job.wait_for(lambda: job.output().count(f"got {token[::-1]}") == 2, "both trainers' start")
    ours = psutil.Process().children(recursive=True)
    assert not [
        line for one in ours if token in (line := " ".join(one.as_dict(["cmdline"], [])["cmdline"]))
    ]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed"])
def test_nothing_outlives_the_launcher(processes, sshd, number):
    port = free_ports(2)
    options = ["--servers", "--port", port, "--grace", 1]
    job = launch(processes, *sshd.both, *options, TRAINER, "linger", processes.folder)
    ids = lingering(job, processes.folder)
    job.wait_for_port(port)
    job.send_signal(number)
    job.finish(130 if number == signal.SIGINT else -signal.SIGKILL)

    def servers():
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            try:
                if f"pserver\0--port={port}\0".encode() in path.read_bytes():
                    yield int(path.parent.name)
            except OSError:
                continue

    wait_until(lambda: not any(map(is_alive, [*ids, *servers()])), "the end of all processes")


def test_a_failing_trainer_stops_the_job_with_its_status(processes):
    options = ["-n", 2, "--servers", "--grace", 0]
    job = launch(processes, *options, TRAINER, "linger", processes.folder, "fail")
    assert "trainer 1 ended with status 7" in job.finish(7)
    ids = lingering(job, processes.folder)
    wait_until(lambda: not any(map(is_alive, ids)), "the end of all processes")


def test_a_host_that_cannot_be_reached_is_named(processes, sshd):
    options = ["--hosts", f"127.0.0.1:{free_ports()}", "--job_dispatch_package", TRAINER.parent]
    output = launch(processes, *sshd.options, *options, "true").finish(1)
    assert re.search("cannot copy .* to 127.0.0.1: .*Connection refused", output)


def test_logins_to_one_host_take_turns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(supervisor, "_LOGINS_AT_ONCE", 1)
    login = 'mkdir busy || exit 255; sleep 0.2; rmdir busy; for last; do :; done; eval "$last"'
    runner = supervisor.Supervisor(ssh=["sh", "-c", login, "ssh"], python=sys.executable)
    assert runner.run([plan.Task("t", ["touch", name], {}, hosts.Host("a")) for name in "xy"]) == 0
    assert sorted(os.listdir()) == ["x", "y"]


def test_a_host_whose_name_is_loopback_to_itself_warns(monkeypatch, capsys):
    tasks = plan.server_job(["x"], hosts.parse_hosts("a,b"), 1, plan.Servers(7164, 1, 0))
    monkeypatch.setattr(node, "host_address", {"a": "127.0.1.1", "b": "192.0.2.1"}.get)
    for task in tasks[:2]:
        node._check_own_name(task.dialled_as)
    assert re.findall(r"(\w+) stands for", capsys.readouterr().err) == ["a"]


def test_a_missing_mpi_is_named(processes):
    job = processes.start(*SAMPAN, "launch", TRAINER, env={"PATH": processes.folder})
    assert "'mpirun' was not found; install an MPI" in job.finish(1)


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("--image i --volume-claim c", "--image needs --kubernetes"),
        ("-n 2 --port 7164", "--port needs --servers"),
        ("--kubernetes --image i --num-pservers 2", "needs --etcd"),
        ("--python /opt/python", "--python needs --hosts"),
        ("--kubernetes --image i --job_workspace w", "cannot go with --kubernetes"),
        ("--kubernetes --image i --etcd e --ports_num 2", "cannot go with --etcd"),
        ("--env NEVER_SET_ANYWHERE", "it is not set"),
        ("--kubernetes --image i --hosts a --ssh false", "only one of"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(arguments, problem, capsys):
    with pytest.raises(SystemExit):
        cli.main(["launch", *arguments.split(), "true"])
    assert problem in capsys.readouterr().err


def test_hosts_are_read_as_people_write_them():
    assert hosts.parse_hosts("me@a.example:2222, b\n[::1]:22,") == [
        hosts.Host("a.example", "me", 2222),
        hosts.Host("b"),
        hosts.Host("::1", None, 22),
    ]
    for text in ("-oX=y", "-me@a", "a:0", "a:65536", "a;b", "a:ssh", ""):
        with pytest.raises(ValueError, match="host"):
            hosts.parse_hosts(text)


def test_a_machine_that_is_listed_twice_gets_one_server_and_shares_its_cores():
    machines = hosts.parse_hosts("a,b,a")
    tasks = plan.server_job(["x"], machines, 2, plan.Servers(7164, 1, 0))
    assert [task.host.name for task in tasks if task.serves] == ["a", "b"]
    trainers = [task for task in tasks if not task.serves]
    assert [task.variables["PADDLE_INIT_TRAINER_ID"] for task in trainers] == list("012345")
    assert [task.sharers for task in trainers] == [4, 4, 2, 2, 4, 4]
    assert "a:4,b:2" in plan.allreduce_job(["x"], machines, 2, {}, ".")[0].command


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("--servers --hosts node1 --ssh false x.py", "beyond loopback"),
        ("--servers --hosts node1 --nics eth0 --ssh false x.py", "beyond loopback"),
        ("--servers --hosts node1 --env SAMPAN_TLS_CERT= --ssh false x.py", "beyond loopback"),
        ("--servers --nics absent0 x.py", "beyond loopback"),
        ("--settings hosts.py --ssh false x.py", "beyond loopback"),
        ("--servers --env PADDLE_INIT_PORT=1 x.py", "the launcher sets itself"),
        ("--servers --hosts localhost,node1 --insecure --ssh false x.py", "server at localhost"),
        ("--servers --port 65535 x.py", "beyond 65535"),
        ("--job_dispatch_package . x.py", "to copy to the --hosts"),
        ("--settings empty.py x.py", "must set HOSTS"),
        ("--settings broken.py x.py", "SyntaxError"),
        ("--settings absent.py x.py", "No such file"),
        ("x.py :", "as its own"),
    ],
)
def test_a_mistake_is_named_before_anything_starts(
    arguments, problem, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    Path("empty.py").touch()
    Path("hosts.py").write_text("HOSTS = ['node1']")
    Path("broken.py").write_text("HOSTS = [")
    assert cli.main(["launch", *arguments.split()]) == 1
    assert problem in capsys.readouterr().err


CONFIG = """
from paddle.trainer_config_helpers import *

define_py_data_sources2("train.list", None, module="provider", obj="process")
settings(batch_size=2, learning_rate=0.1, learning_method=MomentumOptimizer(0))
x, weight = data_layer("x", 1), ParamAttr(name="w", initial_std=0.0)
output = fc_layer(x, 1, act=LinearActivation(), param_attr=weight, bias_attr=False)
outputs(square_error_cost(output, data_layer("y", 1)))
"""
PROVIDER = """
from paddle.trainer.PyDataProvider2 import *
from sampan import cluster

@provider(input_types={"x": dense_vector(1), "y": dense_vector(1)})
def process(settings, name):
    yield {"x": [1.0], "y": [1.0 + cluster.rank()]}
"""


def write_classic_job(folder):
    folder.mkdir(exist_ok=True)
    for name, text in {"line.py": CONFIG, "provider.py": PROVIDER, "train.list": "none\n"}.items():
        (folder / name).write_text(text)


def saved_weight(folder):
    return struct.unpack("<f", (folder / "pass-00000" / "w").read_bytes()[16:])[0]


def test_the_train_command_is_launched_with_all_reduce(mpi, processes):
    write_classic_job(processes.folder)
    flags = ["--config=line.py", "--num_passes=1", "--save_dir", "models"]
    launch(processes, "-n", 2, "train", *flags).finish()
    assert saved_weight(processes.folder / "models") == pytest.approx(0.6)


def test_classic_settings_and_flags_launch_the_train_command(processes, sshd):
    write_classic_job(processes.folder / "package")
    settings = {"HOSTS": sshd.hosts, "ROOT_DIR": "~/classic"}
    settings |= {"PADDLE_PORT": free_ports(4), "LD_LIBRARY_PATH": "/usr/local/lib"}
    (processes.folder / "conf.py").write_text(
        "".join(f"{k} = {v!r}\n" for k, v in settings.items())
    )
    flags = ["--job_dispatch_package=package", "--config=line.py", "--num_passes=1"]
    launch(processes, *sshd.options, *flags).finish()
    first, second = (next((sshd.homes / host / "classic").iterdir()) for host in HOSTS)
    assert saved_weight(first / "output") == pytest.approx(0.6)
    assert not (second / "output" / "pass-00000").exists()
