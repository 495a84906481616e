"""GRU4Rec's scores: each step against its own few candidates."""

from paddle.fluid import layers


def case(t):
    state = t.rows("x", 3, lod=1)
    candidates = layers.sequence_reshape(t.ids("candidates", 8, lod=1, shape=[4]), 1)
    repeated = layers.sequence_reshape(layers.expand(state, [1, 4]), 3)
    products = layers.reduce_sum(
        layers.embedding(candidates, [8, 3]) * repeated, dim=1, keep_dim=True
    )
    t.fit(layers.sequence_reshape(products, 4))
