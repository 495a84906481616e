"""dynamic_lstm with its defaults, which include peepholes."""

import paddle.fluid as fluid
from paddle.fluid import layers

from fluid.kit import bowl


def case(t):
    hidden, cell = layers.dynamic_lstm(t.rows("x", 12, lod=1), 12)
    t.train(bowl(hidden), [hidden, cell], fluid.optimizer.SGD(0.2))
