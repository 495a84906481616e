"""Samples as readers really give them: the fields of a line, several crops, and bare labels."""

import numpy as np
import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    words = layers.data("words", [1], dtype="int64", lod_level=1)
    variables = [words, layers.data("counts", [2]), layers.data("crops", [1, 2])]
    crops = np.arange(6).reshape(3, 1, 2)
    samples = [(["3", "14"], ["0.5", "1e2"], crops), (["15"], ["-2", "6"], crops * 2)]
    for name, tensor in fluid.DataFeeder(variables, t.place).feed(samples).items():
        t.note(name, tensor)

    with fluid.program_guard(fluid.Program(), fluid.Program()):
        t.source("label", [], "int64", lambda random, size: random.randint(0, 3, size))
        p = layers.reshape(t.rows("x", 3), [-1, 3], act="softmax")
        t.note("name", p.name)
        x, y = t.ids("signed", 9, low=-9), t.ids("divisor", 4, low=1)
        costs = layers.cross_entropy(p, fluid.data("label", [None], "int64"))
        t.train(layers.mean(costs), [costs, x % y, x // y, x % (y * -1), x // (y * -1)])
