"""Jobs that release 0.1.0 stored go on: its servers' checkpoints, and its keys in etcd."""

import base64
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from cluster_processes import SAMPAN, free_ports
from recoverable_trainer import table_model
from test_allreduce import mpirun
from test_master import address_of, start_master
from test_recovery import make_trainer, saved_values, start_server

import sampan
from sampan.cluster._etcd.client import Etcd
from sampan.cluster._rpc.message import Message
from sampan.cluster._rpc.transport import Channel

STORED = Path(__file__).parents[1] / "files" / "version_1" / "cluster"


@pytest.fixture
def stored_job(endpoints):
    keys = json.loads((STORED / "etcd.json").read_text())
    Etcd(endpoints, 60).change({key: base64.b64decode(text) for key, text in keys.items()}, [])
    return endpoints


def assert_goes_on(**remote):
    trainer, _, sample_of = make_trainer(table_model, **remote)
    trainer.train(list)
    before = saved_values(trainer)
    for name, values in json.loads((STORED / "values.json").read_text()).items():
        np.testing.assert_array_equal(before[name], np.float32(values), err_msg=name)
    trainer.train(lambda: [[sample_of(0)]])
    assert not np.array_equal(saved_values(trainer)["table"], before["table"])


def test_servers_with_etcd(processes, stored_job):
    shutil.copytree(STORED / "with_etcd", processes.folder / "checkpoints")
    for _ in range(2):
        start_server(processes, stored_job, "--etcd-ttl=1h")
    assert_goes_on(pserver_spec=stored_job)


def test_a_server_with_an_index(processes):
    shutil.copytree(STORED / "with_index", processes.folder / "saved")
    port = free_ports()
    processes.start(*SAMPAN, "pserver", f"--port={port}", "--index=0", "--checkpoint-path=saved")
    assert_goes_on(pserver_spec=f"127.0.0.1:{port}", use_etcd=False)


def test_a_master_in_the_middle_of_a_pass(processes, stored_job):
    channel = Channel("master", address_of(start_master(processes, stored_job, "--trainer-ttl=1h")))
    spans = [
        channel.call("next", Message({"trainer": name, "pass": 0}), 60).fields.get("spans")
        for name in "acde"
    ]
    # Task 0 was done, "a" holds task 2, and task 1 had come back.
    assert spans == [[["/data/b", 0, 1]], [["/data/a", 1, 2]], [["/data/b", 1, 2]], None]
    events = [event["event"] for event in sampan.master.history(stored_job, 60)]
    assert events == ["taken", "taken", "done", "taken", "returned", "taken", "taken"]


TWO_RANKS = """
import sampan
from recoverable_trainer import table_model

def handle(event):
    if isinstance(event, sampan.event.EndIteration):
        batches.append(event.batch_id)

cost, rule, sample_of = table_model()
trainer = sampan.trainer.SGD(cost, sampan.parameters.create(cost), rule, is_local=False)
share, batches = sampan.reader.shard(lambda: map(sample_of, range(20))), []
trainer.train(sampan.batch(share, 2), 1, handle, checkpoint_dir="saved")
assert batches == [2, 3, 4], batches
"""


def test_two_ranks_in_the_middle_of_a_pass(processes, mpi):
    shutil.copytree(STORED / "two_ranks", processes.folder / "saved")
    mpirun(processes, 2, "-c", TWO_RANKS).finish()
