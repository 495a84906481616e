"""Sums, means and maxima over a row, over the middle axis and over the batch."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    x = t.rows("x", 6)
    cube = layers.reshape(x, [-1, 2, 3])
    reduced = [
        layers.reduce_sum(x, dim=1),
        layers.reduce_max(x, dim=1, keep_dim=True),
        layers.reduce_sum(cube, 1),
    ]
    reduced += [
        layers.reduce_mean(cube, dim=-1, keep_dim=True),
        layers.reduce_mean(x),
        layers.reduce_sum(x, dim=0),
    ]
    t.fit(*reduced, optimizer=fluid.optimizer.SGD(0.005))
