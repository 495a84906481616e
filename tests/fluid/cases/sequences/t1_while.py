"""A counted loop that keeps its values in an array."""

from paddle.fluid import layers


def case(t):
    x = t.rows("x", 3)
    counter, limit = layers.zeros([1], "int64"), layers.fill_constant([1], "int64", 3)
    values = layers.create_array("float32")
    layers.array_write(x, counter, values)
    going = layers.less_than(counter, limit)
    with layers.While(going).block():
        value = layers.fc(layers.array_read(values, counter), 3, act="tanh")
        layers.increment(counter, 1, in_place=True)
        layers.array_write(value, counter, values)
        layers.less_than(counter, limit, cond=going)
    t.forward(
        [
            counter,
            layers.array_read(values, counter),
            layers.array_read(values, layers.fill_constant([1], "int64", 1)),
        ]
    )
