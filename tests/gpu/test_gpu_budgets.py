"""What a training step asks of the GPU besides arithmetic, as the emulator counts it."""

import ctypes
import os
import re
from collections import namedtuple
from pathlib import Path

import pytest
from small_workloads import WORKLOADS, small_workload

import sampan as paddle
from sampan import activation, data_type, event, layer

MODULE = os.environ.get("_SAMPAN_GPU_MODULE")
pytestmark = pytest.mark.skipif(not MODULE, reason="only the emulator counts")

Counts = namedtuple(
    "Counts", "launches waits allocations uploads repeated_uploads bytes_up bytes_down"
)
CHECK_BYTES = 16  # the largest magnitude among the gradients, and their norm


def take_counts():
    counts = (ctypes.c_int64 * len(Counts._fields))()
    ctypes.CDLL(MODULE).sampan_take_gpu_counts(counts)
    return Counts(*counts)


def steady_counts(optimizer, cost, feeding, batches, since=event.EndIteration):
    """Return the counts of each batch at its fifth use, from that event to the end of its step."""
    trainer, found = paddle.trainer.SGD(cost, paddle.parameters.create(cost), optimizer), []

    def on_event(now):
        if isinstance(now, event.EndIteration):
            assert now.cost > 0
            found.append(take_counts())
        elif isinstance(now, since):
            take_counts()

    trainer.train(lambda: iter(batches * 5), 1, on_event, feeding, progress=False)
    return found[-len(batches) :]


def documented(name):
    """Return the launches and the uploads that the manual gives."""
    page = (Path(__file__).parents[2] / "docs" / "gpu.md").read_text()
    return tuple(map(int, re.search(rf"^\| `{name}` \| (\d+) \| (\d+) \|$", page, re.M).groups()))


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_step_keeps_its_budget(name):
    optimizer, cost, feeding, batches = small_workload(name, steps=1)
    steps = steady_counts(optimizer, cost, feeding, batches)
    for batch, counts in zip(batches, steps, strict=True):
        rows = sum(len(sample[-1]) for sample in batch) if name == "seq2seq" else len(batch)
        results = rows if name == "tagger-crf" else 2 * rows  # the cost, and whether it is an error
        assert counts.waits == 1
        assert counts.bytes_down == 4 * results + CHECK_BYTES
        assert counts.allocations == 0
        assert counts.repeated_uploads == 0
    most = Counts(*map(max, zip(*steps, strict=True)))
    assert (most.launches, most.uploads) == documented(name)


@pytest.mark.parametrize("name", ["lstm-fixed", "custom-cell", "tagger-crf"])
@pytest.mark.parametrize("hidden", [8, 160])
def test_launches_and_uploads_do_not_grow_with_the_steps_of_a_scan(name, hidden):
    def counts(length):
        with paddle.scope():
            workload = small_workload(name, lengths=length, hidden=hidden, batch=2)
        return steady_counts(*workload)[-1]

    short, long = counts(3), counts(23)
    assert long.launches <= short.launches + 2  # a long sum may take a second launch
    assert long.uploads <= short.uploads


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_cell_that_cublas_multiplies_takes_two_launches_a_step_each_way(precision):
    def launches(length):
        with paddle.scope():
            x = layer.data("x", data_type.dense_vector_sequence(4 * 1025))
            cost = layer.sum_cost(paddle.op.exp(layer.lstmemory(x)))
        batch = [([[0.5] * x.size] * length,)]
        trainer = paddle.trainer.SGD(cost, paddle.parameters.create(cost), optimizer)
        take_counts()
        trainer.step(batch)
        return take_counts().launches

    paddle.init(precision=precision)
    optimizer = paddle.optimizer.Momentum(learning_rate=1e-3)
    assert launches(4) - launches(3) == 2 * 2


def test_the_check_and_the_update_do_not_grow_with_the_parameters():
    def counts(count):
        with paddle.scope():
            ids = layer.data("ids", data_type.integer_value(9))
            sparse = paddle.attr.Param(sparse_update=True)
            parts = [layer.embedding(ids, 3, param_attr=attr) for attr in [None, sparse] * count]
            parts = [layer.batch_norm(layer.fc(part, 3), activation.Sigmoid()) for part in parts]
            cost = layer.sum_cost(layer.concat(parts))
        average = paddle.optimizer.ModelAverage(average_window=1, max_average_window=100)
        optimizer = paddle.optimizer.AdaGrad(clip_norm=1, model_average=average)
        batches = [[(1,), (4,), (4,)], [(2,), (1,), (0,)]]
        last = steady_counts(optimizer, cost, None, batches, event.EndForwardBackward)[-1]
        return last.launches, last.uploads, last.waits

    # The parameters and the moving statistics are each copied for the handler's sake and updated,
    # and the parameters are summed for the average.
    assert counts(1) == counts(12) == (5, 5, 0)


def test_launches_do_not_grow_with_the_new_rows_of_an_averaged_table():
    def launches(count):
        with paddle.scope():
            ids = layer.data("ids", data_type.integer_value(1000))
            table = paddle.attr.Param(sparse_update=True)
            cost = layer.sum_cost(layer.embedding(ids, 3, param_attr=table))
        average = paddle.optimizer.ModelAverage(average_window=1, max_average_window=100)
        optimizer = paddle.optimizer.AdaGrad(model_average=average)
        trainer = paddle.trainer.SGD(cost, paddle.parameters.create(cost), optimizer)
        take_counts()
        trainer.step([(i,) for i in range(count)])
        return take_counts().launches

    assert launches(3) == launches(60)


def test_get_grad_copies_only_the_gradient_that_is_asked_for():
    optimizer, cost, feeding, batches = small_workload("lstm-short")
    parameters, copied = paddle.parameters.create(cost), []
    name = next(name for name in parameters if "lstm" in name)

    def on_event(now):
        if isinstance(now, event.EndForwardBackward):
            take_counts()
            copied.append((parameters.get_grad(name).nbytes, take_counts().bytes_down))

    trainer = paddle.trainer.SGD(cost, parameters, optimizer)
    trainer.train(lambda: iter(batches), 1, on_event, feeding, progress=False)
    assert copied == [(parameters[name].nbytes,) * 2] * len(batches)
