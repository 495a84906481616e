"""A softmax over time, used as the weights of a sum."""

from paddle.fluid import layers

from fluid.kit import attend


def case(t):
    memory = t.rows("memory", 3, lod=1)
    t.fit(attend(memory, layers.fc(memory, 4), t.rows("state", 2), 4), spread=1.0)
