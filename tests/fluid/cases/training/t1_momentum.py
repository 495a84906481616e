"""The velocity does not contain the rate, which shows when the rate changes."""

import paddle.fluid as fluid
from paddle.fluid import layers

from fluid.kit import two_layers


def case(t):
    rate = layers.piecewise_decay([1, 3], [0.1, 0.03, 0.2])
    t.train(two_layers(t), [], fluid.optimizer.Momentum(rate, 0.8), steps=4)
