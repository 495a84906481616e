"""A table is in memory once, however it is used, and may hold more than 2**31 numbers."""

import json
import os
import resource
import shutil
import subprocess
import sys
import textwrap
import zlib

import numpy as np
import pytest

import sampan as paddle
from resource_usage import measurable, resident
from sampan import _core, data_type, layer
from sampan.parameters import Parameters

WIDTH = 64
OPTIMIZERS = {
    "descent": lambda **more: paddle.optimizer.Momentum(momentum=0, learning_rate=0.1, **more),
    "decay": lambda: OPTIMIZERS["descent"](regularization=paddle.optimizer.L2Regularization(0.1)),
    "momentum": lambda: paddle.optimizer.Momentum(momentum=0.9, sparse=True),
    "lazy Adam": lambda: paddle.optimizer.Adam(lazy=True, clip_norm=1),
    "average": lambda: paddle.optimizer.AdaGrad(model_average=paddle.optimizer.ModelAverage(0.5)),
}


def table_model(rows, optimizer="descent", parameters=None):
    ids = layer.data("ids", data_type.integer_value_sequence(rows))
    table = paddle.attr.Param(name="table", sparse_update=True)
    vectors = layer.pooling(layer.embedding(ids, WIDTH, param_attr=table), paddle.pooling.Sum())
    cost = layer.sum_cost(vectors)
    parameters = parameters or paddle.parameters.create(cost)
    return vectors, parameters, paddle.trainer.SGD(cost, parameters, OPTIMIZERS[optimizer]())


def print_peaks(optimizer, path):
    """After each stage, how far the process's peak memory has risen, counted in tables."""
    rows, peaks = 300_000, {}
    batches = [[([0, 7, rows - 1],)]] * 3
    table_model(8, optimizer)[2].train(lambda: [[([0],)]])  # so that all code is loaded
    start = resident("VmRSS")

    def note(stage):
        peaks[stage] = (resident("VmHWM") - start) / (rows * WIDTH * _core.real_bytes)

    def look_in(event):  # whatever still held the table would make the next update copy it
        if isinstance(event, paddle.event.EndForwardBackward | paddle.event.EndIteration):
            trainer.test(lambda: batches)
            paddle.infer(vectors, parameters, batches[0])
            event.gm.getLayerOutputs(vectors.name)

    vectors, parameters, trainer = table_model(rows, optimizer)
    note("create")
    trainer.train(lambda: batches, 2, look_in)
    note("train")
    with open(path, "wb") as file:
        trainer.save_parameter_to_tar(file)
    trainer.train(lambda: batches)
    note("save")
    vectors = parameters = trainer = None
    with open(path, "rb") as file:
        table_model(rows, optimizer, Parameters.from_tar(file))[2].train(lambda: batches)
    note("load")
    vectors, parameters, trainer = table_model(rows, optimizer)
    with open(path, "rb") as file:
        parameters.init_from_tar(file)
    trainer.train(lambda: batches)
    note("load into a new model")
    parameters.save(path)
    trainer.train(lambda: batches)
    note("Parameters.save")
    parameters = trainer = None
    vectors, parameters, trainer = table_model(rows, optimizer, Parameters.load(path))
    trainer.train(lambda: batches)
    note("Parameters.load")
    trainer.save_checkpoint(path)
    trainer.train(lambda: batches, checkpoint_dir=f"{path}.run")
    note("save checkpoints")
    parameters = trainer = None
    trainer = table_model(rows, optimizer)[2]
    trainer.load_checkpoint(path)
    trainer.train(lambda: batches)
    note("load a checkpoint")
    vectors, parameters, trainer = table_model(rows, optimizer)
    trainer.train(lambda: batches, 2, checkpoint_dir=f"{path}.run")
    shutil.rmtree(f"{path}.run")
    note("resume from a folder")
    paddle.Model(vectors, parameters).save(path)
    trainer.train(lambda: batches)
    note("save a Model")
    parameters = trainer = None
    paddle.Model.load(path).predict(batches[0])
    note("load a Model")
    os.remove(path)
    print(json.dumps(peaks))


def in_a_new_process(source):
    preamble = f"import sys; sys.path[:0] = {[os.path.dirname(__file__), *sys.path]!r}\n"
    preamble += "from test_large_tables import *\n"
    command = [sys.executable, "-c", preamble + textwrap.dedent(source)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@measurable
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_a_table_is_never_held_twice(optimizer, tmp_path):
    path = str(tmp_path / "model.tar")
    peaks = json.loads(in_a_new_process(f"print_peaks({optimizer!r}, {path!r})"))
    assert peaks["create"] < 0.1
    assert peaks["train"] > 0.9
    if optimizer == "average":  # a Model holds the averages beside the trainer's live weights
        assert max(peaks.pop("save a Model"), peaks.pop("load a Model")) < 2.5
    assert max(peaks.values()) < 1.5, peaks


@measurable
def test_a_table_too_large_for_memory_gives_the_bytes_needed():
    printed = in_a_new_process("""
        import resource
        paddle.init(threads=1)
        resource.setrlimit(resource.RLIMIT_AS, (resident("VmSize") + 2**31,) * 2)
        try:
            table_model(34_000_000)[2].train(lambda: [[([33_999_999],)]])
        except MemoryError as error:
            print(error)
        table_model(8)[2].train(lambda: [[([7],)]])
    """)
    assert "'table'" in printed
    assert str(34_000_000 * WIDTH * _core.real_bytes) in printed


class Checksum:
    """A file that keeps only the CRC-32 of the first `length` bytes written to it."""

    def __init__(self, length):
        self.left, self.crc = length, 0

    def write(self, data):
        self.crc = zlib.crc32(data[: self.left], self.crc)
        self.left = max(0, self.left - len(data))
        return len(data)


@pytest.mark.large
def test_only_the_last_of_34_million_rows_changes_and_is_saved(tmp_path):
    rows, path = 34_000_000, tmp_path / "model.tar"
    last = [([rows - 1],)]
    assert rows * WIDTH > 2**31

    def checksum_of_the_other_rows():
        file = Checksum(16 + (rows - 1) * WIDTH * _core.real_bytes)
        parameters.serialize("table", file)
        assert file.left == 0
        return file.crc

    vectors, parameters, trainer = table_model(rows)
    others, before = checksum_of_the_other_rows(), paddle.infer(vectors, parameters, last)
    trainer.train(lambda: [last])
    after = paddle.infer(vectors, parameters, last)
    np.testing.assert_allclose(after, before - 0.1, atol=1e-6)
    try:
        with path.open("wb") as file:
            trainer.save_parameter_to_tar(file)
        parameters = trainer = None
        with path.open("rb") as file:
            parameters = Parameters.from_tar(file)
    finally:
        path.unlink(missing_ok=True)
    np.testing.assert_array_equal(paddle.infer(vectors, parameters, last), after)
    assert checksum_of_the_other_rows() == others
    assert _core.memory_statistics()["peak_bytes"] < 1.1 * rows * WIDTH * _core.real_bytes
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB")
