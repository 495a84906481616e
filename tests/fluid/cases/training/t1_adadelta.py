"""Adadelta ignores its learning rate, and its step uses both updated averages."""

import paddle.fluid as fluid

from fluid.kit import two_layers


def case(t):
    t.train(two_layers(t), [], fluid.optimizer.Adadelta(0.01, epsilon=1e-3, rho=0.9))
