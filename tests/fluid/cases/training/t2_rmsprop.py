"""RMSProp with momentum."""

import paddle.fluid as fluid

from fluid.kit import two_layers


def case(t):
    t.train(two_layers(t), [], fluid.optimizer.RMSProp(0.02, rho=0.8, epsilon=0.01, momentum=0.5))
