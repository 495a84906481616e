"""Batch statistics in training, moving ones in a test, on images and on rows."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    image = layers.batch_norm(
        layers.conv2d(t.reals("image", [2, 4, 3]), 3, 2, bias_attr=False), act="relu"
    )
    rows = layers.batch_norm(t.rows("rows", 3, lod=1), momentum=0.7, epsilon=0.001)
    t.fit(image, layers.fc(rows, 2), optimizer=fluid.optimizer.SGD(0.03))
