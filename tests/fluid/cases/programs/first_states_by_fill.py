"""A fill has a row for each innermost sequence of its input, and so can be a first state."""

from paddle.fluid import layers


def case(t):
    def filled(like):
        return layers.fill_constant_batch_size_like(like, [-1, 2], "float32", 0.5)

    steps = t.rows("steps", 6, lod=1)
    first = filled(steps) * layers.create_parameter([2], "float32", "gain")
    others = [t.reals("nested", [1], lod=2), t.ids("words", 5, lod=1, lengths="empty")]
    states = layers.dynamic_gru(steps, 2, h_0=first)
    t.train(layers.mean(states), [states, *map(filled, others)])
