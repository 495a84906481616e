"""Background readers under the real trainer."""

import itertools
import sys
import threading
import traceback

import numpy as np
import pytest

import sampan as paddle
from resource_usage import assert_no_growth, usage
from sampan import data_type, layer, reader
from small_models import line, recurrent_classifier

WRAPPERS = {
    "buffered": lambda source: reader.buffered(source, 4),
    "xmap": lambda source: reader.xmap_readers(tuple, source, 3, 4),
    "both": lambda source: reader.buffered(reader.xmap_readers(tuple, source, 3, 4, True), 4),
}
each_wrapper = pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)


@each_wrapper
def test_train_raises_a_reader_s_error_with_its_traceback(wrap):
    def broken_source():
        yield from [(1, 1)] * 2
        raise ValueError("row 3 is bad")

    model, threads = line(), set(threading.enumerate())
    with pytest.raises(ValueError, match="row 3 is bad") as caught:
        model.trainer.train(paddle.batch(wrap(broken_source), 1))
    assert traceback.extract_tb(caught.tb)[-1].name == "broken_source"
    assert set(threading.enumerate()) <= threads
    assert model.w() == pytest.approx(0.36)
    model.trainer.train(paddle.batch(wrap(lambda: [(1, 1)]), 1))
    assert model.w() == pytest.approx(0.488)


@each_wrapper
@pytest.mark.parametrize("method", ["train", "test"])
def test_a_bad_batch_ends_the_reader_s_threads_though_the_error_is_kept(wrap, method):
    model, threads, errors = line(), set(threading.enumerate()), []
    endless = paddle.batch(wrap(lambda: itertools.cycle([(1, 1), ("cat", 1)])), 1)
    for _ in range(100):
        with pytest.raises(paddle.DataError) as caught:
            getattr(model.trainer, method)(endless)
        errors.append(caught.value)  # as a notebook does; its traceback holds the trainer's frames
    assert set(threading.enumerate()) <= threads


def test_a_reader_runs_while_the_engine_computes():
    scores, parameters = recurrent_classifier(64)
    cost = layer.classification_cost(scores, layer.data("label", data_type.integer_value(3)))
    trainer = paddle.trainer.SGD(cost, parameters, paddle.optimizer.Adam())
    batch, begun, computing, seen = [([1] * 200, 0)] * 32, threading.Event(), [False], []

    def batches():
        for _ in range(50):
            yield batch
            assert begun.wait(60)
            begun.clear()
            seen.append(computing[0])
            if seen[-1]:
                return

    def on_event(event):
        computing[0] = isinstance(event, paddle.event.BeginIteration)
        if computing[0]:
            begun.set()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)  # the reader now gets a turn only if the trainer lets go of the GIL
    try:
        trainer.train(reader.buffered(batches, 2), event_handler=on_event)
    finally:
        sys.setswitchinterval(interval)
    assert seen[-1]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("total", [1_000, pytest.param(200_000, marks=pytest.mark.large)])
def test_a_long_run_through_seven_nested_readers_leaks_nothing(total, tmp_path):
    frames = layer.data("frames", data_type.dense_vector_sequence(3))
    states = paddle.networks.simple_gru(frames, 4)
    scores = layer.fc(layer.last_seq(states), 2, act=paddle.activation.Softmax())
    cost = layer.classification_cost(scores, layer.data("label", data_type.integer_value(2)))
    parameters = paddle.parameters.create(cost)
    trainer = paddle.trainer.SGD(cost, parameters, paddle.optimizer.Adam())

    passes, clips = 10, [np.full((1 + n, 3), n % 2, np.float32) for n in range(6)]
    source = reader.firstn(lambda: itertools.cycle(range(6)), 2 * total // passes)
    source = reader.chain(reader.shuffle(source, 50))
    source = reader.xmap_readers(lambda n: (clips[n], n % 2), source, 2, 16)
    source = reader.buffered(reader.map_readers(list, source), 16)
    updates, usages = itertools.count(1), []

    def on_event(event):
        if isinstance(event, paddle.event.EndIteration) and next(updates) % 100 == 0:
            with open(tmp_path / "model.tar", "wb") as file:
                trainer.save_parameter_to_tar(file)
            paddle.Model(scores, parameters).save(tmp_path / "model.sampan")
        elif isinstance(event, paddle.event.EndPass):
            trainer.test(lambda: [[(clips[0], 0)]])  # so that the latest step is of one size
            usages.append(usage(trainer, *clips))

    saves = {"checkpoint_dir": tmp_path, "checkpoint_every": 50}
    trainer.train(paddle.batch(source, 2), passes, on_event, **saves)
    assert next(updates) == total + 1
    assert_no_growth(usages)
