"""The second operand lines up with the first at `axis`."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    rows, image = t.rows("rows", 4, lod=1), layers.conv2d(t.reals("image", [2, 3, 3]), 3, 2)
    by_row = layers.elementwise_mul(rows, layers.reshape(t.rows("weight", 1, lod=1), [-1]), axis=0)
    by_channel = layers.elementwise_mul(image, t.rows("gate", 3), axis=0)
    t.fit(
        by_row,
        by_channel,
        layers.elementwise_add(rows, rows, act="tanh"),
        optimizer=fluid.optimizer.SGD(0.02),
    )
