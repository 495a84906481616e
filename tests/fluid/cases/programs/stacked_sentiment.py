"""LSTMs in alternating directions, each reading the layer and the LSTM before it."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    x = layers.fc(layers.embedding(t.ids("words", 9, lod=1), [9, 3], is_sparse=True), 8)
    hidden, _ = layers.dynamic_lstm(x, 8)
    for backwards in (True, False):
        x = layers.fc([x, hidden], 8)
        hidden, _ = layers.dynamic_lstm(x, 8, is_reverse=backwards)
    p = layers.fc([layers.sequence_pool(y, "max") for y in (x, hidden)], 2, act="softmax")
    label = t.ids("label", 2)
    cost = layers.mean(layers.cross_entropy(p, label))
    t.train(cost, [layers.accuracy(p, label)], fluid.optimizer.Adagrad(0.05, 1e-3))
