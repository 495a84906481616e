"""A text recognizer such as the one that crashed the original after 188,000 batches."""

import itertools
import sys

import numpy as np
import paddle
import paddle.fluid as fluid
import pytest
from paddle.fluid import layers

from resource_usage import assert_no_growth, usage

LETTERS, HEIGHT = 3, 4


def picture(text):
    """Each letter is two columns with one bright row, and a dark gap."""
    pixels = np.zeros((1, HEIGHT, 4 * len(text)), np.float32)
    for place, letter in enumerate(text):
        pixels[0, letter, 4 * place : 4 * place + 2] = 1
    return pixels


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("total", [1_000, pytest.param(200_000, marks=pytest.mark.large)])
def test_a_recognizer_learns_in_flat_memory(total, exe):
    fluid.default_startup_program().random_seed = 1
    pixels = layers.data("pixels", [1, HEIGHT, 8])
    label = layers.data("label", [1], dtype="int32", lod_level=1)
    x = layers.batch_norm(layers.conv2d(pixels, 4, 3, padding=1, bias_attr=False), act="relu")
    steps = layers.im2sequence(layers.pool2d(x, [1, 2], pool_stride=[1, 2]), [HEIGHT, 1])
    steps = layers.fc(steps, 12, bias_attr=False)
    scores = layers.fc(
        [layers.dynamic_gru(steps, 4, is_reverse=x) for x in (False, True)], LETTERS + 1
    )
    cost = layers.reduce_sum(layers.warpctc(scores, label, blank=LETTERS, norm_by_times=True))
    decoded = layers.ctc_greedy_decoder(scores, LETTERS)
    errors = fluid.evaluator.EditDistance(decoded, layers.cast(label, "int64"))
    test = fluid.default_main_program().clone(for_test=True)
    fluid.optimizer.Momentum(0.01, 0.9, regularization=fluid.regularizer.L2Decay(1e-4)).minimize(
        cost
    )
    average = fluid.optimizer.ModelAverage(0.15, min_average_window=50, max_average_window=50)

    texts = [
        list(x) for length in (2, 3, 4) for x in itertools.product(range(LETTERS), repeat=length)
    ][1:]
    pairs = [
        pair for pair in zip(texts[::2], texts[1::2], strict=True) if len(pair[0]) == len(pair[1])
    ]
    feeder, passes, usages = fluid.DataFeeder([pixels, label]), 10, []
    source = paddle.reader.firstn(lambda: itertools.cycle(pairs), total // passes)
    source = paddle.reader.chain(paddle.reader.shuffle(source, 50))
    source = paddle.reader.xmap_readers(
        lambda pair: [(picture(x), x) for x in pair], source, 2, 16, True
    )
    source = paddle.reader.buffered(paddle.reader.map_readers(feeder.feed, source), 16)

    exe.run(fluid.default_startup_program())
    for _ in range(passes):
        for feed in source():
            exe.run(feed=feed, fetch_list=[cost, *errors.metrics])
        errors.reset(exe)
        with average.apply(exe):
            for pair in pairs[::5]:
                exe.run(test, feeder.feed((picture(x), x) for x in pair))
            fluid.io.save_params(exe, "saved", filename="model")
        usages.append(usage(exe, cost, test))
    assert (
        fluid.global_scope().find_var("model_average_0_updates_0").get_tensor().value.item()
        == total
    )
    assert errors.eval(exe)[0] < 0.1
    assert_no_growth(usages, spare_bytes=2048)  # a new value may get a larger cached buffer
