"""A text nearer to its tag than to the best of some others, by a margin."""

from paddle.fluid import layers, nets


def case(t):
    text = layers.embedding(t.ids("text", 9, lod=1), [9, 3])
    text = layers.fc(nets.sequence_conv_pool(text, 4, 2, act="tanh", pool_type="max"), 3)
    own = layers.embedding(t.ids("own", 6, lod=1, lengths="one"), [6, 3], param_attr="tags")
    others = layers.embedding(t.ids("others", 6, lod=1, lengths="b"), [6, 3], param_attr="tags")
    near = layers.cos_sim(own, text)
    far = layers.sequence_pool(
        layers.cos_sim(others, layers.sequence_expand_as(text, others)), "max"
    )

    def filled(value):
        return layers.fill_constant_batch_size_like(near, [-1, 1], "float32", value)

    cost = layers.elementwise_max(filled(0.0), layers.elementwise_sub(filled(0.5), near) + far)
    right = layers.reduce_sum(layers.cast(layers.less_than(far, near), "float32"))
    t.train(layers.mean(cost), [right, far])
