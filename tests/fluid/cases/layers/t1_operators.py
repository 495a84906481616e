"""Python's operators on variables, with numbers on either side."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    a, b = t.rows("a", 3, lod=1), t.rows("b", 3, lod=1)
    t.fit(
        a + b,
        a * b - 0.5,
        1 - a * 2,
        a / (layers.sigmoid(b) + 1),
        layers.log(layers.sigmoid(a)),
        layers.scale(b, 3.0, 0.5, False),
        optimizer=fluid.optimizer.SGD(0.005),
    )
