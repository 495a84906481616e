"""Pooling removes the inner level and keeps the outer."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    inner = layers.sequence_pool(t.rows("x", 3, lod=2), "average")
    t.fit(inner, layers.sequence_pool(inner, "max"), optimizer=fluid.optimizer.SGD(0.02))
