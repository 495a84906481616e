"""Whole fault-tolerant jobs, whose processes are killed or cut off."""

import os
import random
import signal
import time

import pytest
from etcd_cluster import EtcdCluster, events, read_key
from namespaces import Network
from recoverable_job import Job

import sampan

# `make test-kills` sets these.
KILLS = int(os.environ.get("SAMPAN_TEST_KILLS", "4"))
SEED = int(os.environ.get("SAMPAN_TEST_SEED", "1"))


def test_d3_a_trainer_is_killed_mid_task_and_then_the_master_restarts(processes, endpoints):
    job = Job(processes, endpoints)
    job.add_master()
    job.add_server()
    flags = ["--model=line", "--passes=2"]
    first = job.add_trainer("trainer 0", *flags, "--stall-at=2")
    job.wait_until(lambda: "stalled" in first.output(), "a trainer in its second task")
    job.add_trainer("trainer 1", *flags)
    job.wait_until(lambda: len(events(endpoints, "done")) >= 9, "all the other tasks")
    victim = events(endpoints, "taken")[0]["trainer"]

    # The other trainer can only wait for that task, so the master's restart falls within the pass.
    job.restart("master")
    job.wait_until(lambda: "listening on" in job.members["master"].output(), "the new master")
    first.kill()
    del job.members["trainer 0"]
    # The lease is 3 s and the time-out 20 minutes, which is far longer than any test waits.
    assert job.finish(passes=2) == [pytest.approx(0, abs=1e-6)]
    returned = [
        (e["task"], e["reason"]) for e in events(endpoints, "returned") if e["trainer"] == victim
    ]
    assert (1, "its trainer's lease lapsed") in returned

    # Started again, alone, it finds the trained weight and not its own 0, and does what is left.
    job.members.pop("trainer 1")
    again = job.add_trainer("trainer 0", "--model=line", "--passes=3", "--stall-at=0")
    job.wait_until(lambda: "stalled" in again.output(), "the restarted trainer")
    again.send_signal(signal.SIGUSR1)
    assert job.finish(passes=3) == [pytest.approx(0, abs=1e-6)]
    assert float(again.output().split("stalled at cost")[1].split()[0]) < 1e-6
    assert "Warning" not in again.output()


def start_job(job, places):
    """Start two servers, two trainers and a master, each with the flags and prefix of a place."""
    for number in range(2):
        flags, prefix = places[number]
        saving = ["--num-pservers=2", "--checkpoint-interval=300ms"]
        job.add_server(f"server {number}", *saving, *flags, prefix=prefix)
        job.add_trainer(f"trainer {number}", "--batch-seconds=0.02", prefix=prefix)
    job.add_master("master", *places[0][0], prefix=places[0][1])
    job.wait_for_progress(3)


def test_the_job_outlives_kills_at_random_moments(processes):
    rng = random.Random(SEED)
    etcd = EtcdCluster(processes, 3)
    job = Job(processes, etcd.endpoints())
    start_job(job, [((), ())] * 2)
    kinds = ["trainer", "server", "master", "etcd"]
    for kind in rng.sample(kinds * -(-KILLS // 4), KILLS):
        # Most kills come while the job runs, and the rest while it recovers from the last.
        if rng.random() < 0.8:
            job.wait_for_progress(rng.randint(2, 12))
        time.sleep(rng.uniform(0, 0.3))
        if kind == "etcd":
            etcd.members[member := rng.randrange(3)].kill()
            job.wait_for_progress(3)  # on the other two
            etcd.restart(member)
        else:
            job.restart(rng.choice([name for name in job.members if name.startswith(kind)]))
    job.wait_for_progress(60)
    costs = job.finish()
    assert max(costs) < 0.1
    history = sampan.master.history(job.endpoints, 60)
    returned = sum(event["event"] == "returned" for event in history)
    print(f"{KILLS} kills, {history[-1]['pass'] + 1} passes, {returned} tasks returned,", end=" ")
    print(f"{len(job.replaced)} other exits, final costs {costs}")


@pytest.fixture
def network():
    with Network(3) as made:
        yield made


@pytest.mark.partition
@pytest.mark.skipif("SAMPAN_TEST_PARTITION" not in os.environ, reason="run by make test-partition")
def test_the_job_outlives_a_partition(network, processes):
    hosts = dict(zip(network.addresses, network.prefixes, strict=True))
    etcd = EtcdCluster(processes, 3, list(hosts), list(hosts.values()))
    job = Job(processes, etcd.endpoints(), ttl=5)
    places = [((f"--listen={host}", "--insecure"), prefix) for host, prefix in hosts.items()]
    places[2] = (("--listen=0.0.0.0", "--insecure"), places[2][1])  # within its namespace
    start_job(job, places)
    job.add_master("spare master", *places[2][0], prefix=places[2][1])
    job.add_server(
        "spare server", "--checkpoint-interval=300ms", *places[2][0], prefix=places[2][1]
    )
    job.wait_for_progress(40)
    cut_off = [job.members.pop(name) for name in ("master", "server 0")]
    trainers = [job.members[f"trainer {number}"] for number in range(2)]

    # The first host keeps an etcd member, the master, a server and a trainer. Packets just vanish.
    network.cut_off(0)
    for process in cut_off:
        assert "lease" in process.finish(1)
    job.wait_for_progress(40)
    held = [read_key(job.endpoints, key, 5) for key in ("/master/addr", "/ps/0", "/ps/1")]
    assert sorted(address.split(b":")[0][-1:] for address in held) == [b"2", b"3", b"3"]

    network.reconnect(0)
    healed = len(events(job.endpoints, "done"))

    def both_work():
        done = events(job.endpoints, "done")[healed:]
        return {int(e["trainer"].split(":")[1]) for e in done} == {t.pid for t in trainers}

    job.wait_until(both_work, "the trainer that was cut off to rejoin")
    assert max(job.finish()) < 0.1
