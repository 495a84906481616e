"""A reader inside the program, which ends each pass with EOFException."""

import numpy as np
import paddle
import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    reader = layers.py_reader(
        4, [[-1, 1], [-1, 1]], ["int64", "int64"], lod_levels=[1, 0], name="reader"
    )
    words, label = layers.read_file(reader)
    p = layers.fc(layers.sequence_pool(layers.embedding(words, [6, 3]), "sum"), 2, act="softmax")
    cost = layers.mean(layers.cross_entropy(p, label))
    fluid.optimizer.SGD(0.3).minimize(cost)
    samples = [([1, 2], 0), ([3], 1), ([4, 5, 1], 1), ([0, 2], 0), ([5], 1)]
    reader.decorate_paddle_reader(paddle.batch(lambda: iter(samples), 2))
    t.start()
    for turn in range(2):
        reader.start()
        costs = []
        try:
            while len(costs) < 9:
                costs.append(t.exe.run(fetch_list=[cost])[0])
        except fluid.core.EOFException:
            reader.reset()
        t.note(f"pass {turn}", np.array(costs))
    t.note_parameters()
