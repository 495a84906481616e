"""`sampan pserver` and its trainers, each in a process of its own."""

import json
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import server_cases
from cluster_processes import SAMPAN, Processes, free_ports
from server_jobs import Line

import sampan

HERE = Path(__file__).parent
HOSTS = ("127.0.0.1", "127.0.0.2")


def environment(**flags):
    return {f"PADDLE_INIT_{name.upper()}": value for name, value in flags.items()}


def start_server(processes, *words, **flags):
    flags = (f"--{name}={value}" for name, value in flags.items())
    server = processes.start(*SAMPAN, "pserver", *flags, *words)
    server.wait_for_output("serving on")
    return server


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    trainers = len(server_cases.BATCHES)
    flags = {"port": free_ports(2), "ports_num_for_sparse": 1, "num_gradient_servers": trainers}
    with Processes(folder) as processes:
        children = [
            processes.start(
                sys.executable,
                HERE / "server_cases.py",
                folder,
                env=environment(pservers=",".join(HOSTS), trainer_id=rank, **flags),
            )
            for rank in range(trainers)
        ]
        for host in HOSTS:  # after the trainers, which must wait for them
            start_server(processes, listen=host, **flags)
        for child in children:
            child.finish()
    return folder


def test_three_trainers_equal_one_local_run_on_the_joined_batches(trained):
    for number, case in enumerate(server_cases.CASES):
        expected = server_cases.run(case, server_cases.joined_batches(), is_local=True)
        first, *others = (dict(np.load(trained / f"{number}-{rank}.npz")) for rank in range(3))
        server_cases.assert_same(first, expected, case)
        for other in others:
            np.testing.assert_equal(other, first, case)


def test_the_classic_command_line_serves_job_after_job_and_stops_cleanly(processes):
    port = free_ports(2)
    words = "--nics=lo --ports_num=1 --ports_num_for_sparse=1 --num_gradient_servers=1 --comment=x"
    more = "-use_gpu=1 --nolog_barrier_abstract --small_messages --log_period_server 1"
    server = start_server(processes, *words.split(), *more.split(), port=port)
    sampan.init(port=port, trainer_count=4, sock_recv_buf_size=1 << 20, sock_send_buf_size=1 << 20)
    clip = {"gradient_clipping_threshold": 1}
    assert Line().train((1, 100)) == pytest.approx(20)
    assert Line(**clip).train((1, 100)) == pytest.approx(0.1)
    assert Line(weight=clip).train((1, 100)) == pytest.approx(0.1)
    server.send_signal(signal.SIGINT)
    output = server.finish()
    assert "shard 0: 1 batches" in output
    assert "insecure" not in output


LARGE_TABLE = """
import json, sampan, server_cases as cases
for words in 100_000, 10_000_000:
    cases.WORDS = words
    parameters, trainer = cases.build("sparse/adagrad", False)
    random = cases.np.random.default_rng(0)
    batches = [[(random.integers(words, size=8).tolist(), 1)] * 4 for _ in range(5)]
    trainer.train(lambda: batches, 2)
    trainer.test(lambda: batches)
    peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
    print(json.dumps([peak, sum(trainer._strategy.group.traffic())]))
"""


def test_memory_and_traffic_do_not_grow_with_the_table(processes):
    flags = {"port": free_ports(3), "ports_num_for_sparse": 2}
    start_server(processes, **flags)
    output = processes.start(sys.executable, "-c", LARGE_TABLE, env=environment(**flags)).finish()
    small, large = (json.loads(line) for line in output.splitlines() if line.startswith("["))
    print("peak bytes and traffic:", small, large)
    assert large[0] < small[0] + 4e6  # the table has 200 MB, and a byte for each row would show
    assert large[1] == pytest.approx(small[1], rel=0.01)


INSIDE = """
import sampan, server_jobs, os, time
line = server_jobs.Line(weight={"sparse_update": True})
line.train((1, 1))
while sampan.cluster.rank() == 1 and not os.path.exists("go"):
    time.sleep(0.05)
print(f"w is {line.w:.3f}")
"""


def test_a_server_inside_a_trainer_outlasts_the_other_trainers(processes):
    flags = {"port": free_ports(), "num_gradient_servers": 2}
    first, second = (
        processes.start(
            sys.executable,
            "-c",
            INSIDE,
            env=environment(trainer_id=rank, start_pserver=rank == 0, **flags),
        )
        for rank in range(2)
    )
    first.wait_for_output("Waiting for trainer 1 to finish")
    (processes.folder / "go").touch()
    assert "w is 0.400" in second.finish()
    assert "w is 0.400" in first.finish()
