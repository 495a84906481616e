"""DeepSpeech2, which crashed the original in batch norm's backward pass when the width changed."""

import math
import resource

import numpy as np
import pytest

import sampan as paddle
from example_modules import example

BINS, LABELS, FRAMES_IN_A_SECOND = 161, 28, 100


def train(size, filters, batches):
    """`batches` lists the widths of each batch's clips."""
    net = example("_strips").Recognizer(
        BINS, LABELS, example("speech").CONVOLUTIONS, filters, size, depth=3
    )
    random = np.random.default_rng(0)

    def clip(width):
        labels = random.integers(0, LABELS, width // 12).tolist()
        return random.standard_normal((BINS, width), np.float32), labels

    parameters = paddle.parameters.create(net.cost)
    before = {name: parameters.get(name).copy() for name in parameters.names()}
    costs = []

    def record(event):
        if isinstance(event, paddle.event.EndIteration):
            costs.append(event.cost)

    trainer = paddle.trainer.SGD(net.cost, parameters, paddle.optimizer.Adam(learning_rate=5e-4))
    trainer.train(lambda: (net.padded(list(map(clip, widths))) for widths in batches), 1, record)
    assert len(costs) == len(batches)
    assert all(0 < cost < math.inf for cost in costs)
    assert all((parameters.get(name) != old).any() for name, old in before.items())


def test_it_trains_on_widths_that_grow_shrink_and_are_minimal():
    growing = [range(longest - 7, longest + 1) for longest in (8, 21, 47, 90)]
    train(size=16, filters=4, batches=[*growing, growing[1], [1] * 8, [33]])


@pytest.mark.large
def test_it_trains_at_full_size_on_clips_of_a_minute():
    seconds = [[1] * 8, [4] * 8, [60] * 8, [2]]
    train(1024, 32, [[FRAMES_IN_A_SECOND * length for length in batch] for batch in seconds])
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB")
