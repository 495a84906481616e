"""Single steps, in both modes, with all three results."""

from paddle.fluid import layers

from fluid.kit import bowl


def case(t):
    x, state = t.rows("x", 9), t.rows("state", 3)
    usual, origin = layers.gru_unit(x, state, 9), layers.gru_unit(x, state, 9, origin_mode=True)
    t.train(bowl(usual[0]) + bowl(origin[0]), [*usual, *origin])
