"""A frozen table for several inputs, LSTMs with other activations, and a CRF at its own rate."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    frozen = fluid.ParamAttr(name="words", trainable=False)
    rows = [
        layers.embedding(t.ids(x, 9, lod=1), [9, 3], param_attr=frozen) for x in ("word", "before")
    ]
    rows.append(layers.embedding(t.ids("mark", 2, lod=1), [2, 2], is_sparse=True))
    x = layers.sums([layers.fc(y, 8, act="tanh") for y in rows])
    for backwards in (False, True):
        activations = {"candidate_activation": "relu", "cell_activation": "sigmoid"}
        hidden = layers.dynamic_lstm(x, 8, is_reverse=backwards, **activations)[0]
        x = layers.sums([layers.fc(y, 8, act="tanh") for y in (x, hidden)])
    scores, tags = layers.fc(x, 5), t.ids("tags", 5, lod=1)
    cost = layers.linear_chain_crf(scores, tags, fluid.ParamAttr(name="chain", learning_rate=0.5))
    path = layers.crf_decoding(scores, fluid.ParamAttr(name="chain"))
    counts = layers.chunk_eval(path, tags, "IOB", 2)
    rate = layers.exponential_decay(0.1, 2, 0.5, staircase=True)
    t.train(layers.mean(cost), [path, *counts], fluid.optimizer.SGD(rate))
