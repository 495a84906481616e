import json
import sys
from types import SimpleNamespace

import allreduce_scenarios
import pytest
from allreduce_scenarios import RANKS, SCENARIOS
from cluster_processes import CONFINED_MPIRUN, MPI_ON_LOOPBACK, Processes
from recoverable_trainer import line_model

import sampan as paddle
from sampan import cluster
from sampan._runtime import network
from sampan.cluster import _modes


def mpirun(processes, ranks, *arguments):
    command = ["mpirun", "--oversubscribe", "--bind-to", "none", "-n", ranks, sys.executable]
    return processes.start(*command, *arguments, env={**MPI_ON_LOOPBACK, "SAMPAN_NUM_THREADS": ""})


@pytest.fixture(scope="module")
def problems(tmp_path_factory, mpi):
    folder = tmp_path_factory.mktemp("ranks")
    with Processes(folder) as processes:
        mpirun(processes, RANKS, allreduce_scenarios.__file__).finish()
    logs = [(folder / f"rank-{rank}.jsonl").read_text() for rank in range(RANKS)]
    return [dict(map(json.loads, log.splitlines())) for log in logs]


@pytest.mark.parametrize("name", SCENARIOS)
def test_three_ranks(problems, name):
    found = [by_name[name] for by_name in problems if by_name[name]]
    assert not found, "\n".join(found)


CRASH = """
import os, signal, sampan
from allreduce_scenarios import RANK, batches, text_trainer

def handle(happening):
    if RANK == 1 and isinstance(happening, sampan.event.EndIteration):
        print("crashing")
        {}

text_trainer()[0].train(lambda: batches()[RANK], 10**9, handle)
"""


@pytest.mark.parametrize("crash", ["os.kill(os.getpid(), signal.SIGKILL)", "1 / 0"])
def test_a_crash_on_one_rank_ends_the_job(processes, mpi, crash):
    job = mpirun(processes, 2, "-c", CRASH.format(crash))
    assert "crashing" in job.finish(None)
    assert job.returncode != 0
    assert "Rank 1 of 2 starts MPI" in job.output()


def test_a_line_takes_one_write_so_that_those_of_ranks_stay_apart(monkeypatch):
    writes = []
    monkeypatch.setattr(network._logger, "hasHandlers", lambda: False)
    monkeypatch.setattr(network._logger, "isEnabledFor", lambda _: True)
    monkeypatch.setattr(sys, "stderr", SimpleNamespace(write=writes.append))
    network.show((["one", "two"], []))
    assert list(filter(None, writes)) == ["one\n", "two\n"]


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ({"async_count": 2}, {}),
        ({}, {"is_async": True}),
        ({}, {"num_batches_per_get_parameter": 2}),
    ],
)
def test_a_setting_that_needs_servers_is_refused(monkeypatch, flags, settings):
    monkeypatch.setenv("PMI_RANK", "0")
    monkeypatch.setenv("PMI_SIZE", "1")
    monkeypatch.setattr("sampan.cluster._allreduce.strategy._join", pytest.fail)
    paddle.init(**flags)
    cost, rule = line_model()[0], paddle.optimizer.Momentum(**settings)
    with pytest.raises(ValueError, match=f"{min(flags | settings)} is set, but in all-reduce"):
        paddle.trainer.SGD(cost, paddle.parameters.create(cost), rule, is_local=False)


def test_ranks_whose_copies_would_drift_apart_are_refused(processes, mpi):
    program = (
        "import os\n"
        "os.environ['SAMPAN_ISA'] = ['plain', ''][int(os.environ['OMPI_COMM_WORLD_RANK'])]\n"
        "import allreduce_scenarios\n"
        "allreduce_scenarios.text_trainer()"
    )
    assert "set SAMPAN_ISA to one that all have" in mpirun(processes, 2, "-c", program).finish(1)


def test_mpirun_is_not_started_where_it_cannot_be_confined(processes):
    for name, script in {"unshare": "echo not allowed; exit 1", "mpirun": "echo started"}.items():
        (processes.folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (processes.folder / name).chmod(0o755)
    path = f"{CONFINED_MPIRUN.parent}:{processes.folder}"
    output = processes.start(CONFINED_MPIRUN, "true", env={"PATH": path}).finish(125)
    assert output.endswith("no network namespace can confine it here (not allowed)\n")


@pytest.mark.parametrize(
    ("variables", "flags", "mode"),
    [
        ({}, {}, "_pserver.fixed"),
        ({"OMPI_COMM_WORLD_RANK": "1", "OMPI_COMM_WORLD_SIZE": "2"}, {}, "_allreduce.strategy"),
        ({"PMI_RANK": "1", "PMI_SIZE": "2"}, {"trainer_count": 2}, "_allreduce.strategy"),
        ({"PMI_RANK": "1", "PMI_SIZE": "2"}, {"pservers": "127.0.0.1"}, "_pserver.fixed"),
        ({"PMI_RANK": "1", "PMI_SIZE": "2", "PADDLE_INIT_PORT": "7164"}, {}, "_pserver.fixed"),
    ],
)
def test_the_launcher_and_the_flags_choose_the_mode(monkeypatch, variables, flags, mode):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    paddle.init(**flags)
    monkeypatch.setattr(_modes, "_connect", lambda chosen, *_: chosen)
    assert _modes.connect(SimpleNamespace(settings={})) == mode
    assert (cluster.rank(), cluster.size()) == ((1, 2) if variables else (0, 1))


def test_shard_follows_the_flags_or_its_arguments(monkeypatch):
    def numbers():
        return range(7)

    assert list(paddle.reader.shard(numbers)()) == list(range(7))
    monkeypatch.setenv("PADDLE_INIT_NUM_GRADIENT_SERVERS", "4")
    paddle.init(trainer_id=2)
    assert list(paddle.reader.shard(numbers)()) == [2, 6]
    assert list(paddle.reader.shard(numbers, 1, 2)()) == [1, 3, 5]
    with pytest.raises(ValueError, match="rank is 2 and size is 2"):
        paddle.reader.shard(numbers, size=2)
