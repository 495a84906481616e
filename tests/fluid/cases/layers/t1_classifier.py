"""Softmax, cross-entropy and accuracy with its counts."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    p, label = layers.fc(t.rows("features", 4), 5, act="softmax"), t.ids("label", 5)
    total = layers.create_tensor("int64")
    costs = layers.cross_entropy(p, label)
    fetch = [
        p,
        costs,
        layers.accuracy(p, label, total=total),
        total,
        layers.accuracy(p, label, k=3),
        *layers.topk(p, 2),
    ]
    t.train(layers.mean(costs), fetch, fluid.optimizer.SGD(0.5))
