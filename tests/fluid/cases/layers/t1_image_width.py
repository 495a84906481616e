"""An image's declared width is not binding: each batch brings its own."""

import paddle.fluid as fluid
from paddle.fluid import layers

from fluid.kit import bowl


def case(t):
    x = layers.data("x", [1, 4, 64])
    features = layers.pool2d(layers.conv2d(x, 2, 3, padding=1), 2, pool_stride=2, ceil_mode=True)
    steps = layers.fc(layers.im2sequence(features, [features.shape[2], 1]), 3)
    fluid.optimizer.SGD(0.02).minimize(bowl(steps))
    t.start()
    for batch, width in enumerate([6, 9, 3]):
        t.source("x", [1, 4, width], "float32", lambda random, size: random.uniform(-1, 1, size))
        t.run(f"width {width}", [steps], batch)
    t.note_parameters()
