"""Depthwise and pointwise convolutions under momentum and L2, with one ParamAttr for all."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    x, attr = t.reals("image", [3, 8, 8]), fluid.ParamAttr(initializer=fluid.initializer.MSRA())
    for filters, size, stride, groups in [(4, 3, 2, 1), (4, 3, 1, 4), (6, 1, 1, 1)]:
        x = layers.conv2d(
            x,
            filters,
            size,
            stride,
            size // 2,
            groups=groups,
            param_attr=attr,
            bias_attr=False,
            use_cudnn=False,
        )
        x = layers.batch_norm(x, act="relu")
    p = layers.fc(
        layers.pool2d(x, 0, "avg", global_pooling=True), 3, act="softmax", param_attr=attr
    )
    optimizer = fluid.optimizer.Momentum(0.1, 0.9, regularization=fluid.regularizer.L2Decay(0.01))
    t.train(layers.mean(layers.cross_entropy(p, t.ids("label", 3))), [p], optimizer)
