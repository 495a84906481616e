"""Tagspace's cost: the hardest of several negatives against a margin."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    text = layers.sequence_pool(t.rows("text", 3, lod=1), "max")
    good = layers.cos_sim(t.rows("good", 3), text)
    others = layers.sequence_reshape(t.rows("bad", 6, lod=1, lengths="one"), 3)
    cosines = layers.sequence_reshape(
        layers.cos_sim(others, layers.sequence_expand_as(text, others)), 2
    )
    bad = layers.reduce_max(cosines, dim=1, keep_dim=True)
    margin, zero = (
        layers.fill_constant_batch_size_like(good, [-1, 1], "float32", value)
        for value in (0.4, 0.0)
    )
    costs = layers.elementwise_max(
        zero, layers.elementwise_add(layers.elementwise_sub(margin, good), bad)
    )
    right = layers.reduce_sum(layers.cast(layers.less_than(bad, good), "float32"))
    t.train(layers.mean(costs), [costs, cosines, right], fluid.optimizer.SGD(0.1))
