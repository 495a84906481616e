"""dynamic_gru in both directions."""

from paddle.fluid import layers


def case(t):
    x = t.rows("x", 9, lod=1)
    t.fit(
        layers.dynamic_gru(x, 3),
        layers.dynamic_gru(x, 3, is_reverse=True, candidate_activation="relu"),
        spread=1.0,
    )
