"""Two convolutions with batch norm between them, under Adam, with counts of the right answers."""

import paddle.fluid as fluid
from paddle.fluid import layers, nets


def case(t):
    x = nets.simple_img_conv_pool(t.reals("img", [1, 14, 14]), 3, 3, 2, 2, act="relu")
    x = nets.simple_img_conv_pool(layers.batch_norm(x), 4, 3, 2, 2, act="relu")
    p, label = layers.fc(x, 5, act="softmax"), t.ids("label", 5)
    total = layers.create_tensor("int64")
    fetch = [layers.accuracy(p, label, total=total), layers.accuracy(p, label, k=3), total]
    t.train(
        layers.mean(layers.cross_entropy(p, label)), fetch, fluid.optimizer.Adam(0.01, epsilon=1e-3)
    )
