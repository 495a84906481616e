"""One norm over all gradients, with a sparse table's repeated rows summed first."""

import paddle.fluid as fluid

from fluid.kit import sparse_table


def case(t):
    cost = sparse_table(t)
    fluid.clip.set_gradient_clip(fluid.clip.GradientClipByGlobalNorm(clip_norm=0.5))
    t.train(cost, [], fluid.optimizer.SGD(0.3))
