"""fc has a matrix for each input and one bias, and flattens images."""

from paddle.fluid import layers


def case(t):
    a, b = t.reals("a", [4]), t.reals("b", [2, 2, 3])
    t.fit(
        layers.fc([a, b], 3, act="tanh"),
        layers.fc(a, 2, bias_attr=False, act="relu"),
        layers.fc(a, 2, bias_attr=True),
    )
