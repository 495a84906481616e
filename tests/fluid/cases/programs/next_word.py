"""The next word from four, which share a sparse table, under Adagrad and weight decay."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    words = [t.ids(f"word{i}", 9) for i in range(4)]
    rows = [layers.embedding(x, [9, 3], is_sparse=True, param_attr="table") for x in words]
    p = layers.fc(layers.fc(layers.concat(rows, axis=1), 5, act="sigmoid"), 9, act="softmax")
    optimizer = fluid.optimizer.Adagrad(0.1, regularization=fluid.regularizer.L2Decay(0.01))
    t.train(layers.mean(layers.cross_entropy(p, t.ids("next", 9))), [p], optimizer)
