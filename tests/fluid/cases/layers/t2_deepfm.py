"""Fields as a middle axis, fluid.data, fluid.embedding, a padding row and L1."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    t.source("field", [3], "int64", lambda random, size: random.randint(0, 5, size))
    field = fluid.data("field", [None, 3], "int64")
    attr = fluid.ParamAttr(regularizer=fluid.regularizer.L1DecayRegularizer(0.1))
    rows = fluid.embedding(field, [5, 2], padding_idx=0, param_attr=attr) * layers.reshape(
        t.reals("value", [3]), [-1, 3, 1]
    )
    pairs = layers.square(layers.reduce_sum(rows, 1)) - layers.reduce_sum(layers.square(rows), 1)
    t.fit(
        rows, 0.5 * layers.reduce_sum(pairs, 1, keep_dim=True), optimizer=fluid.optimizer.SGD(0.1)
    )
