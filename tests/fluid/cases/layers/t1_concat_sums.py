"""concat by columns and by channels, and sums."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    a, b = t.rows("a", 2, lod=1), t.rows("b", 2, lod=1)
    image = t.reals("image", [1, 3, 3])
    channels = layers.concat([layers.conv2d(image, 2, 2), layers.conv2d(image, 1, 2)], axis=1)
    t.fit(
        layers.concat([a, b, a], axis=1),
        layers.sums([a, b, b]),
        channels,
        optimizer=fluid.optimizer.SGD(0.01),
    )
