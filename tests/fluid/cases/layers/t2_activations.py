"""The bank's further activations."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    x = t.rows("x", 3, lod=1)
    t.fit(
        layers.relu(x),
        layers.relu6(x * 9),
        layers.softsign(x),
        layers.square(x),
        layers.cos(x),
        layers.softmax(x),
        layers.floor(x * 3) * x,
        layers.l2_normalize(x, axis=1),
        optimizer=fluid.optimizer.SGD(0.001),
    )
