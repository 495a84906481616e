"""fluid.io.PyReader yields feeds. load_vars loads what its predicate accepts."""

import numpy as np
import paddle
import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    words, label = (
        layers.data("words", [-1, 1], dtype="int64", lod_level=1),
        layers.data("label", [1], dtype="int64"),
    )
    cost = layers.mean(
        layers.softmax_with_cross_entropy(
            layers.fc(layers.sequence_last_step(layers.embedding(words, [6, 3])), 2), label
        )
    )
    fluid.optimizer.SGDOptimizer(0.3).minimize(cost)
    reader = fluid.io.PyReader(feed_list=[words, label], capacity=4, iterable=True)
    samples = [([1, 2], 0), ([3], 1), ([4, 5, 1], 1), ([0, 2], 0), ([5], 1)]
    reader.decorate_sample_list_generator(paddle.batch(lambda: iter(samples), 2), places=t.place)
    t.start()
    fluid.io.save_persistables(t.exe, "first")
    t.note("costs", np.array([t.exe.run(feed=feed, fetch_list=[cost])[0] for feed in reader()]))
    fluid.io.load_vars(
        t.exe,
        "first",
        predicate=lambda v: fluid.io.is_persistable(v) and v.name.startswith("fc_0.w"),
    )
    t.note_parameters()
