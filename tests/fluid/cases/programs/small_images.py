"""A network for larger images, whose last windows are larger than what is left of the image."""

from paddle.fluid import layers


def case(t):
    x = layers.conv2d(t.reals("pixel", [2, 4, 7]), 2, 1)
    t.fit(
        layers.pool2d(x, 5, "max", 2),
        layers.pool2d(x, 5, "avg", 2),
        layers.pool2d(x, 5, "avg", 2, exclusive=False),
        layers.pool2d(x, 6, "avg", 2, ceil_mode=True, exclusive=False),
        layers.pool2d(x, 7, "avg", 2, 1),
        layers.conv2d(x, 2, 5, 2),
        layers.conv2d(x, 2, 3, 2, dilation=2),
    )
