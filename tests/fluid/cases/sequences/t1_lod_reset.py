"""New offsets for the same rows, from another value or from a list."""

from paddle.fluid import layers


def case(t):
    x, y = t.rows("x", 2, lod=1), t.reals("y", [1], lod=1)
    flat = layers.lod_reset(x, target_lod=[0, 2, 8])
    again = layers.lod_reset(flat, y)
    t.start()
    t.run("reset", [flat, again, layers.sequence_pool(flat, "sum")])
