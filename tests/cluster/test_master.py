"""`sampan master` as a real process on real etcd, with its clients."""

import argparse
import concurrent.futures
import itertools
import json
import os
import random
import re
import signal
import sys

import numpy as np
import pytest
from certificates import make_authority
from cluster_processes import SAMPAN, wait_until
from etcd_cluster import EtcdCluster, assert_each_task_done_once, events, read_key, wait_for_events

import sampan
from sampan._formats import shards as _shards
from sampan.cli import main
from sampan.cli._recovery_options import duration
from sampan.cluster._etcd.client import Etcd
from sampan.cluster._etcd.lease import Lease
from sampan.cluster._master import store as _master_store
from sampan.cluster._master.task_plan import TaskPlan
from sampan.cluster._master.task_queue import Limits, TaskQueue
from sampan.cluster._rpc.message import Message
from sampan.cluster._rpc.security import Tls
from sampan.cluster._rpc.transport import Channel
from sampan.reader import _sample_codec
from sampan.reader.creator import cloud_reader

RECORDS, TASKS = 50, 10


@pytest.fixture
def shards(tmp_path):
    """Ten shards of one chunk each."""
    for task in range(TASKS):
        records = map(_sample_codec.encode, range(5 * task, 5 * task + 5))
        _shards.write(f"{tmp_path}/n-{task:05}", records)
    return f"{tmp_path}/n-*"


def start_master(processes, endpoints, *flags):
    fixed = ["--port=0", f"--endpoints={endpoints}", "--chunk-per-task=1"]
    return processes.start(*SAMPAN, "master", *fixed, *flags)


def address_of(master):
    master.wait_for_output("listening on")
    return re.search(r"listening on ([\d.:]+\d)", master.output())[1]


def rest_of_pass(client):
    numbers = []
    while (found := client.next_record())[1] == 0:
        numbers.append(_sample_codec.decode(found[0], "a shard"))
    assert found == (None, -2)
    return numbers


def test_trainers_share_each_record_once_per_pass(processes, endpoints, shards):
    master = start_master(processes, endpoints)

    def read_passes(ahead):
        reader = cloud_reader(shards, endpoints, 60, ahead)
        return [list(reader()) for _ in range(3)]

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        readings = list(pool.map(read_passes, [0, 2, 64]))
    for parts in zip(*readings, strict=True):
        assert sorted(itertools.chain(*parts)) == list(range(RECORDS))
    assert_each_task_done_once(endpoints, TASKS, 3)

    # A latecomer catches up.
    late = cloud_reader(shards, endpoints, 60)
    assert [len(list(late())) for _ in range(4)] == [0, 0, 0, RECORDS]

    # A look at the first sample does not leave the next call waiting for that pass.
    next(iter(late()))
    assert sorted(late()) == list(range(RECORDS))
    assert [event["reason"] for event in events(endpoints, "returned")] == ["its reader was closed"]

    master.send_signal(signal.SIGINT)
    master.finish()
    assert read_key(endpoints, "/master/lock") is read_key(endpoints, "/master/addr") is None


def test_another_data_set_or_one_written_again_is_refused(processes, shards):
    master = f"master://{address_of(start_master(processes, ''))}"
    running = cloud_reader(shards, master)
    with pytest.raises(ValueError, match="already has a data set"):
        cloud_reader(first := shards.replace("*", "00000"), master)
    _shards.write(first, map(_sample_codec.encode, range(250)))
    with pytest.raises(ValueError, match="already has a data set"):
        cloud_reader(shards, master)
    with pytest.raises(sampan.DataError, match="written again since the job began"):
        list(running())


def test_a_trainer_unpickles_only_the_shards_that_it_named(processes, shards, monkeypatch):
    _shards.write(path := f"{processes.folder}/unusual", [_sample_codec.encode(slice(3))])
    master = f"master://{address_of(start_master(processes, ''))}"
    first = cloud_reader(path, master, allow_pickle=True)
    # As if the master had claimed to hold this trainer's data set.
    monkeypatch.setattr(
        "sampan.cluster._master.task_client.fingerprint",
        lambda _: TaskPlan([[path, 1]], 1).fingerprint,
    )
    other = cloud_reader(shards, master, allow_pickle=True)
    with pytest.raises(sampan.FormatError, match="run code; this trainer did not name it"):
        list(other())
    assert list(first()) == [slice(3)]


def test_a_full_etcd_ends_the_master_with_the_cure(processes, shards):
    endpoints = EtcdCluster(processes, flags=[f"--quota-backend-bytes={1 << 20}"]).endpoints()
    master = start_master(processes, endpoints, "--ttl=1h")
    cloud_reader(shards, endpoints, 60)
    etcd = Etcd(endpoints, 60)
    with pytest.raises(sampan.Error, match="etcd is full"):
        wait_until(lambda: not etcd.change({"/other": bytes(1 << 18)}, []), "etcd to be full")
    with pytest.raises(ConnectionError):
        Channel("master", address_of(master)).call("next", Message({"trainer": "a", "pass": 0}), 60)
    for process in (master, start_master(processes, endpoints)):
        assert "etcdctl alarm disarm" in process.finish(1)


def test_a_second_master_waits_and_resumes_where_a_killed_one_was(processes, endpoints, shards):
    first = start_master(processes, endpoints, "-ttl", "5", "--trainer-ttl=10m")
    client = sampan.master.client(endpoints, 60)
    client.set_dataset([shards])
    second = start_master(processes, endpoints, "--chunk-per-task=4")
    client.paddle_start_get_records(0)
    assert len(rest_of_pass(client)) == RECORDS
    client.paddle_start_get_records(1)
    begun = [_sample_codec.decode(client.next_record()[0], "a shard") for _ in range(17)]
    assert client.request_save_model("a", 3_600_000) == 1
    assert read_key(endpoints, "/master/addr").decode() == address_of(first)

    first.kill()
    assert sorted(begun + rest_of_pass(client)) == list(range(RECORDS))
    assert "Resuming pass 1, with 3 of its 10 tasks over" in second.output()
    assert (client.request_save_model("b", 0), client.request_save_model("a", 0)) == (0, 1)
    assert client.request_save_model("b", 0) == 1
    assert_each_task_done_once(endpoints, TASKS, 2)
    assert not events(endpoints, "returned")
    client.release()
    assert (client.next_record(), client.request_save_model("a", 0)) == ((None, -1), -1)


def test_a_master_that_lost_its_lock_changes_nothing_and_exits(processes, endpoints, shards):
    master = start_master(processes, endpoints, "--ttl=1h")
    cloud_reader(shards, endpoints, 60)
    state = read_key(endpoints, "/master/state")
    Etcd(endpoints, 60).change({"/master/lock": b"another master"}, [])
    with pytest.raises(ConnectionError):
        Channel("master", address_of(master)).call("next", Message({"trainer": "a", "pass": 0}), 60)
    assert "no longer holds /master/lock" in master.finish(1)
    assert read_key(endpoints, "/master/state") == state


def test_what_a_killed_trainer_had_read_ahead_is_delivered_again(processes, endpoints, shards):
    start_master(processes, endpoints, "--trainer-ttl=2")
    program = (
        "import signal, sys, sampan\n"
        "samples = sampan.reader.creator.cloud_reader(*sys.argv[1:], 60)()\n"
        "print('got', [next(samples) for _ in range(9)])\n"
        "signal.pause()"
    )
    trainer = processes.start(sys.executable, "-c", program, shards, endpoints)
    trainer.wait_for_output("]")
    trainer.kill()
    assert sorted(cloud_reader(shards, endpoints, 60)()) == list(range(5, RECORDS))
    assert_each_task_done_once(endpoints, TASKS, 1)
    assert (1, "its trainer's lease lapsed") in [
        (event["task"], event["reason"]) for event in events(endpoints, "returned")
    ]


def test_a_slow_trainer_keeps_its_lease_until_the_time_out(processes, endpoints, shards):
    start_master(processes, endpoints, "--trainer-ttl=3", "--task-timout-dur=5s")
    samples = cloud_reader(shards, endpoints, 60)()
    first = next(samples)
    wait_for_events(endpoints, "returned")
    assert events(endpoints, "returned")[0]["reason"] == "it timed out"
    assert sorted([first, *samples]) == list(range(RECORDS))  # nobody else had taken it


def test_a_bad_shard_stops_the_trainer_and_no_record_is_lost(processes, endpoints, shards):
    start_master(processes, endpoints)
    reader, read = cloud_reader(shards, endpoints, 60), []
    os.rename(path := shards.replace("*", "00002"), moved := processes.folder / "moved")
    with pytest.raises(sampan.DataError, match=r"n-00002.* keeps failing.*--task-timeout-max"):
        read.extend(reader())
    os.rename(moved, path)
    assert [*read, *cloud_reader(shards, endpoints, 60)()] == list(range(RECORDS))
    assert_each_task_done_once(endpoints, TASKS, 1)


def test_bad_shards_are_set_aside_in_each_pass_on_request(processes, shards):
    master = start_master(processes, "", "--task-timeout-max=1")
    reader = cloud_reader(shards, f"master://{address_of(master)}")
    os.truncate(shards.replace("*", "00002"), 100)
    os.remove(shards.replace("*", "00009"))
    for _ in range(2):
        assert sorted(reader()) == [*range(10), *range(15, 45)]
    set_aside = re.findall(r"Pass (\d): task (\d) .* set aside .* failure (\d)", master.output())
    assert set_aside == [(p, task, "2") for p in "01" for task in "29"]


def test_repeated_and_malformed_requests_change_nothing(processes, endpoints):
    channel = Channel("master", address_of(start_master(processes, endpoints, "--trainer-ttl=1h")))

    def call(method, shards=None, **fields):
        arrays = {} if shards is None else {"shards": np.frombuffer(shards.encode(), np.uint8)}
        return channel.call(method, Message(fields, arrays), 60).fields

    asking = {"trainer": "a", "pass": 0}
    with pytest.raises(sampan.Error, match="knows no data set"):
        call("next", **asking)
    for shards in ["", "[" * 100_000, "[]", '[["a", 0]]', '[["a", -1]]', "[[1, 1]]", "{}"]:
        with pytest.raises(sampan.Error, match=r"shards|data set"):
            call("set_dataset", shards)
    assert call("set_dataset", '[["a", 3]]') == call("set_dataset", '[["b", 9]]')
    first = call("next", **asking)
    assert call("next", **asking) == first
    report = {"task": first["task"], "ticket": first["ticket"]}
    for wrong in [{"pass": -1}, {"pass": "0"}, {"trainer": "a" * 999}, {"failure": 1}]:
        with pytest.raises(sampan.Error, match="the field"):
            call("next", **(asking | report | wrong))
    with pytest.raises(sampan.Error, match="the field"):
        call("elect_saver", trainer="a", seconds=float("nan"))
    with pytest.raises(ConnectionError, match="another job"):
        call("next", **asking, **report, dataset="of another job")
    assert len(sampan.master.history(endpoints, 60)) == 1
    assert call("next", **asking, **report) == call("next", **asking, **report)
    call("next", trainer="a", failure="late", **report)
    history = [(event["event"], event["task"]) for event in sampan.master.history(endpoints, 60)]
    assert history == [("taken", 0), ("done", 0), ("taken", 1)]


def test_a_huge_job_is_stored_in_small_values_and_a_bounded_history(endpoints, monkeypatch):
    monkeypatch.setattr(_master_store, "_HISTORY_EVENTS", 8)
    rng = random.Random(0)
    plan = TaskPlan([[f"/data/{rng.getrandbits(512):x}", 10**6] for _ in range(30_000)], 10)
    queue = TaskQueue(Limits(60, 60, 3))
    queue.progress.tasks, queue.progress.cursor = plan.tasks, plan.tasks // 2
    etcd = Etcd(endpoints, 60)
    with Lease(etcd, 600) as lease:
        assert lease.claim(_master_store.LOCK, b"")
        store = _master_store.MasterStore(lease)
        store.save_plan(plan, queue.progress)
        for turn in range(12):
            entry = queue.take(f"trainer {turn}", 0, 0)
            if turn % 3:
                queue.finish(entry.task, entry.ticket)
            store.save(queue, queue.events)
            queue.events.clear()
        loaded, progress, open_tasks = _master_store.MasterStore(lease).load()
    assert sum(len(part) for _, part in etcd.items("/master/dataset/", 1)) > 1.5 * 2**20
    assert len(etcd.get("/master/state")) < 300
    assert (loaded.shards, loaded.tasks, progress) == (plan.shards, 3 * 10**9, queue.progress)
    assert open_tasks == list(queue.open.values())
    assert [event["number"] for event in sampan.master.history(endpoints)] == list(range(12, 20))


@pytest.mark.parametrize("state", [b"\x00gob", json.dumps({"version": 2}).encode(), b"[]"])
def test_a_foreign_state_is_refused_and_kept(endpoints, capsys, state):
    Etcd(endpoints, 60).change({"/master/state": state}, [])
    assert main(["master", "--port=0", f"--endpoints={endpoints}"]) == 1
    assert "is damaged, or not of this Sampan" in capsys.readouterr().err
    assert read_key(endpoints, "/master/state") == state
    wait_until(lambda: read_key(endpoints, "/master/lock") is None, "the lock to be free")


def test_a_wrong_data_set_is_an_error_at_once(tmp_path, endpoints):
    with pytest.raises(ValueError, match="empty"):
        cloud_reader([], endpoints)
    with pytest.raises(FileNotFoundError, match="No file matches"):
        cloud_reader(tmp_path / "none-*", endpoints)
    with pytest.raises(ValueError, match="timeout_sec is 0"):
        cloud_reader(tmp_path, endpoints, 0)


def test_durations():
    spelt = ["90", "1.5", "500ms", "20m", "1h30m", "20m0s", " 5S"]
    assert list(map(duration, spelt)) == [90, 1.5, 0.5, 1200, 5400, 1200, 5]
    for text in ["", "0", "-5s", "5 minutes", "1h30", "1.2.3", "inf", "9" * 400]:
        with pytest.raises(argparse.ArgumentTypeError, match="such as"):
            duration(text)


def test_etcd_and_the_master_both_require_certificates(processes, tmp_path, shards, monkeypatch):
    ours, theirs = make_authority(tmp_path, "ours"), make_authority(tmp_path, "theirs")
    endpoints = EtcdCluster(processes, tls=ours).endpoints()
    for kind, path in ours.items():
        monkeypatch.setenv(f"SAMPAN_TLS_{kind.upper()}", path)
    master = start_master(processes, endpoints)
    assert sorted(cloud_reader(shards, endpoints, 60)()) == list(range(RECORDS))

    stranger = theirs | {"ca": ours["ca"]}
    for proof in (None, Tls.find(**stranger)):
        with pytest.raises(ConnectionError, match="cannot be reached"):
            Channel("master", address_of(master), proof).call("status", Message(), 60)
    for kind, path in stranger.items():
        monkeypatch.setenv(f"SAMPAN_ETCD_{kind.upper()}", path)
    with pytest.raises(ConnectionError, match="etcd at https"):
        sampan.master.client(endpoints, 0.3)
