"""Adagrad, dense and sparse."""

import paddle.fluid as fluid

from fluid.kit import sparse_table


def case(t):
    t.train(sparse_table(t), [], fluid.optimizer.Adagrad(0.1, epsilon=0.05))
