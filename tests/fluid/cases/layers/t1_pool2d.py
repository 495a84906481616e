"""Maxima and averages, rounding up, padding that does not count, and global pooling."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    x = layers.conv2d(t.reals("x", [1, 5, 7]), 2, 1)
    t.fit(
        layers.pool2d(x, 2, "max", 2),
        layers.pool2d(x, 2, "max", 2, ceil_mode=True),
        layers.pool2d(x, 3, "avg", 2, 1),
        layers.pool2d(x, 3, "avg", 2, 1, exclusive=False),
        layers.pool2d(x, 2, "avg", 2, ceil_mode=True),
        layers.pool2d(x, 0, "avg", global_pooling=True),
        optimizer=fluid.optimizer.SGD(0.002),
    )
