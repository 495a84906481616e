"""A linear model with a mean squared error."""

from paddle.fluid import layers


def case(t):
    y = layers.fc(t.reals("x", [5]), 1)
    t.train(layers.mean(layers.square_error_cost(y, t.reals("y", [1]))), [y])
