"""L2 shrinks every row of a sparse table, touched or not."""

import paddle.fluid as fluid

from fluid.kit import sparse_table


def case(t):
    t.train(
        sparse_table(t), [], fluid.optimizer.SGD(0.1, regularization=fluid.regularizer.L2Decay(0.3))
    )
