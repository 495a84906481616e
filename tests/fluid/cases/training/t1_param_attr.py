"""Sharing by name, a parameter's own rate, frozen parameters and stop_gradient."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    x = t.reals("x", [3])
    once = layers.fc(
        x, 3, param_attr="shared", bias_attr=fluid.ParamAttr(learning_rate=2.0), act="tanh"
    )
    twice = layers.fc(once, 3, param_attr="shared", bias_attr=fluid.ParamAttr(trainable=False))
    stopped = layers.fc(x, 3)
    stopped.stop_gradient = True
    t.fit(twice * stopped)
