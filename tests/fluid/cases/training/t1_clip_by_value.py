"""Clipping comes before the regularizer."""

import paddle.fluid as fluid

from fluid.kit import two_layers


def case(t):
    cost = two_layers(t)
    fluid.clip.set_gradient_clip(fluid.clip.GradientClipByValue(0.1))
    t.train(cost, [], fluid.optimizer.SGD(0.2, regularization=fluid.regularizer.L2Decay(0.5)))
