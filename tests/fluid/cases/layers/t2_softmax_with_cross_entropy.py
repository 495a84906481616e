"""Hard labels, an ignored label (forward only), and smoothed labels."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    scores, label = t.rows("x", 4, lod=1), t.ids("label", 4, lod=1)
    hard, p = layers.softmax_with_cross_entropy(scores, label, return_softmax=True)
    ignoring = layers.softmax_with_cross_entropy(scores, label, ignore_index=2)
    smooth = layers.label_smooth(layers.one_hot(label, 4), epsilon=0.2)
    smooth.stop_gradient = True
    soft = layers.softmax_with_cross_entropy(scores, smooth, soft_label=True)
    other = layers.cross_entropy(layers.softmax(scores), smooth, soft_label=True)
    t.train(
        layers.mean(hard + soft + other),
        [hard, p, ignoring, smooth, soft, other],
        fluid.optimizer.SGD(0.2),
    )
