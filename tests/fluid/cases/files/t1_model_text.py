"""Saved by the original: a convolution and an LSTM over words, with two results."""

import paddle.fluid as fluid
from paddle.fluid import layers


def make(t):
    rows = layers.embedding(t.ids("words", 9, lod=1), [9, 4], is_sparse=True)
    hidden, _ = layers.dynamic_lstm(layers.fc(rows, 8), 8, is_reverse=True)
    pooled = [
        fluid.nets.sequence_conv_pool(rows, 3, 3, act="tanh"),
        layers.sequence_pool(hidden, "max"),
    ]
    t.save_model(["words"], [layers.fc(pooled, 2, act="softmax"), hidden])


def case(t):
    t.ids("words", 9, lod=1)
    t.run_model()
