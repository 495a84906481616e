"""Two inputs go through one tower as one batch. The last use of a parameter gives its settings."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    def twice(x, first, last):
        return layers.fc(layers.fc(x, 3, param_attr=first, act="tanh"), 3, param_attr=last)

    x = layers.concat([t.reals("left", [3]), t.reals("right", [3])])
    decay = fluid.regularizer.L2Decay(0.5)
    x = twice(x, fluid.ParamAttr("plain", learning_rate=3.0, regularizer=decay), "plain")
    x = twice(x, "fast", fluid.ParamAttr("fast", learning_rate=3.0, regularizer=decay))
    x = twice(x, "frozen", fluid.ParamAttr("frozen", trainable=False))
    left, right = layers.split(x, 2, dim=0)
    t.fit(left * right, optimizer=fluid.optimizer.SGD(0.005))
