"""Five batches for two places make two steps."""

import os

import numpy as np
import paddle
import paddle.fluid as fluid
from paddle.fluid import layers

from fluid.kit import bowl


def batches():
    """They are equal, since the original deals them to the places in no fixed order."""
    return [[(np.arange(3.0),)]] * 5


def case(t):
    os.environ["CPU_NUM"] = "2"
    reader = layers.py_reader(4, [[-1, 3]], ["float32"], [0])
    cost = bowl(layers.fc(layers.read_file(reader), 2))
    fluid.optimizer.SGD(0.01).minimize(cost)
    t.start()
    runner = fluid.ParallelExecutor(False, cost.name)
    reader.decorate_paddle_reader(batches)
    reader.start()
    try:
        for step in range(5):
            t.note(f"step {step}", runner.run([cost.name])[0])
    except fluid.core.EOFException:
        reader.reset()

    with fluid.program_guard(fluid.Program(), fluid.Program()):
        feeds = fluid.io.PyReader([layers.data("x", [3])], 4)
    feeds.decorate_sample_list_generator(batches, fluid.cpu_places(2))
    t.note("feeds", [len(feed) for feed in feeds()])
    t.note("whole batches", list(paddle.batch(lambda: range(5), 2, drop_last=True)()))
