"""Strides, padding, dilation, groups and oblong filters."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    x = t.reals("x", [4, 5, 6])
    first = layers.conv2d(x, 4, [3, 2], stride=[2, 1], padding=[1, 0], groups=2, act="relu")
    second = layers.conv2d(first, 2, 2, padding=1, dilation=2, bias_attr=False)
    t.fit(second, optimizer=fluid.optimizer.SGD(0.005))
