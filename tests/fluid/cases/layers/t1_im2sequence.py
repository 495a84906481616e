"""Windows become steps, from left to right and then downwards."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    x = layers.conv2d(t.reals("x", [1, 4, 5]), 2, 1)
    columns = layers.im2sequence(x, filter_size=[x.shape[2], 1], stride=[1, 1])
    t.fit(
        columns,
        layers.im2sequence(x, [2, 3], [2, 2], [1, 0, 1, 2]),
        optimizer=fluid.optimizer.SGD(0.005),
    )
