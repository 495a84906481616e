"""Adam, with an epsilon large enough to show where it is added."""

import paddle.fluid as fluid

from fluid.kit import two_layers


def case(t):
    t.train(two_layers(t), [], fluid.optimizer.Adam(0.05, beta1=0.8, beta2=0.9, epsilon=0.05))
