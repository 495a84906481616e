"""One encoder for three texts, with padding ids, softsign and shared weights."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    def encoded(name, lengths):
        ids = t.ids(name, 6, lod=1, lengths=lengths)
        rows = layers.embedding(ids, [6, 4], padding_idx=0, param_attr="table")
        bag = layers.softsign(layers.sequence_pool(rows, "sum"))
        return layers.fc(bag, 3, param_attr="w", bias_attr="b")

    query, good, bad = encoded("query", "a"), encoded("good", "b"), encoded("bad", "long")
    scores = layers.cos_sim(query, good), layers.cos_sim(query, bad)
    both = layers.softmax(layers.concat(list(scores), axis=1))
    cost = layers.reduce_mean(layers.sigmoid(scores[1] - scores[0]))
    t.train(cost, [layers.argmax(both, axis=1), both], fluid.optimizer.Adam(0.05, epsilon=1e-3))
