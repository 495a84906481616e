"""`sampan train` on several trainers, against one local run on their joined batches."""

import re

import numpy as np
import pytest
from cluster_processes import MPI_ON_LOOPBACK, SAMPAN, free_ports

CONFIG = """
from paddle.trainer_config_helpers import *
import os
rank = os.environ.get('OMPI_COMM_WORLD_RANK') or os.environ.get('PADDLE_INIT_TRAINER_ID')
define_py_data_sources2([rank or 'all'], [rank or 'all'], 'data', 'process')
settings(2 if rank else 4, learning_rate=0.1, model_average=ModelAverage(1.0))
table = ParamAttr(name='table', sparse_update=True)
scores = fc_layer(embedding_layer(data_layer('x', 9), 3, param_attr=table), 2, SoftmaxActivation())
outputs(classification_cost(scores, data_layer('y', 2)))
"""
PROVIDER = """
from paddle.trainer.PyDataProvider2 import *

@provider([integer_value(9), integer_value(2)], should_shuffle=False)
def process(settings, part):
    for i in range(12):
        if part in ('all', str(i % 2)):
            yield i % 9, int(i % 3 == 0)
"""
BY_HAND = """
import sys
from paddle.trainer.config_parser import parse_config
from py_paddle import swig_paddle as api

api.initPaddle(*sys.argv[1:])
config = parse_config('config.py', '')
machine = api.GradientMachine.createFromConfigProto(config.model_config)
trainer = api.Trainer.create(config, machine)
trainer.startTrain()
for _ in range(2):
    trainer.startTrainPass()
    while trainer.trainOneBatch(4):
        pass
    trainer.finishTrainPass()
trainer.finishTrain()
for parameter in machine.getParameters():
    parameter.save(sys.argv[1].split('=')[1] + '/last' + parameter.getName())
"""
TRAIN = (*SAMPAN, "train", "--config=config.py", "--num_passes=2")
ERROR = r"classification_error_evaluator=(\S+)"


@pytest.fixture
def local_log(processes):
    (processes.folder / "config.py").write_text(CONFIG)
    (processes.folder / "data.py").write_text(PROVIDER)
    return processes.start(*TRAIN, "--save_dir=local").finish()


def assert_saved_alike(folder, ours, names=("table", "___fc_layer_0__.w0")):
    for name in names:
        found, expected = (
            np.fromfile(folder / run / name, "<f4", offset=16) for run in (ours, "local/pass-00001")
        )
        np.testing.assert_allclose(found, expected, atol=1e-5)


def assert_tested_alike(log, local_log):
    merged = re.findall("distribute eval: " + ERROR, log)
    assert merged == re.findall("Test .*" + ERROR, local_log)
    assert log.count("Saving parameters") == 2


def test_all_reduce(mpi, processes, local_log):
    mpirun = ["mpirun", "--oversubscribe", "--bind-to", "none", "-n", 2]
    flags = ["--local=0", "--save_dir=job", "--distribute_test"]
    log = processes.start(*mpirun, *TRAIN, *flags, env=MPI_ON_LOOPBACK).finish()
    assert_saved_alike(processes.folder, "job/pass-00001")
    assert_tested_alike(log, local_log)


def on_servers(processes, *flags):
    """Run two trainers, of which the first holds the servers. Return all that they logged."""
    common = ["--local=0", f"--port={free_ports(3)}", "--ports_num_for_sparse=2", "--nics=lo"]
    trainers = [
        processes.start(
            *TRAIN,
            *common,
            "--num_gradient_servers=2",
            f"--start_pserver={rank == 0}",
            *flags,
            env={"PADDLE_INIT_TRAINER_ID": rank},
        )
        for rank in range(2)
    ]
    return "".join(trainer.finish() for trainer in trainers)


def test_servers_inside_a_trainer(processes, local_log):
    log = on_servers(processes, "--save_dir=job", "--distribute_test")
    assert_saved_alike(processes.folder, "job/pass-00001")
    assert_tested_alike(log, local_log)
    flags = ["--job=test", "--init_model_path=job/pass-00001", "--distribute_test"]
    (merged,) = re.findall("distribute eval: " + ERROR, on_servers(processes, *flags))
    assert merged == re.findall("Test .*" + ERROR, local_log)[-1]


def test_servers_save_and_load_the_tables(processes, local_log):
    flags = ["--save_dir=job", "--loadsave_parameters_in_pserver"]
    on_servers(processes, *flags)
    assert_saved_alike(processes.folder, "job/pass-00001", ["___fc_layer_0__.w0"])
    assert not (processes.folder / "job/pass-00001/table").exists()
    tested = processes.start(*TRAIN, "--job=test", "--init_model_path=job/pass-00001").finish()
    costs = [re.findall(r"(?:AvgC| c)ost=(\S+)", log)[-1] for log in (tested, local_log)]
    assert float(costs[0]) == pytest.approx(float(costs[1]), abs=1e-4)
    resumed = ["--start_pass=2", "--num_passes=1"]
    on_servers(processes, *flags, *resumed)
    processes.start(*TRAIN, "--save_dir=local", *resumed).finish()
    found, expected = (
        np.fromfile(processes.folder / run / "pass-00002/___fc_layer_0__.w0", "<f4", offset=16)
        for run in ("job", "local")
    )
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_py_paddle_trainer_on_servers(processes, local_log):
    (processes.folder / "by_hand.py").write_text(BY_HAND)
    servers = ["--local=0", f"--port={free_ports(2)}", "--ports_num_for_sparse=1", "--nics=lo"]
    run = (*SAMPAN, "run", "by_hand.py")
    processes.start(*run, "--save_dir=job", *servers, "--start_pserver").finish()
    assert_saved_alike(processes.folder, "job/pass-00001")
    processes.start(*run, "--save_dir=alone").finish()
    for name in ("lasttable", "last___fc_layer_0__.w0"):
        found, expected = (
            np.fromfile(processes.folder / run / name, "<f4", offset=16) for run in ("job", "alone")
        )
        np.testing.assert_allclose(found, expected, atol=1e-5)
