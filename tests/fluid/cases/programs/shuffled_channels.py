"""Channels that are split, convolved one by one, joined and shuffled."""

from paddle.fluid import layers


def case(t):
    x = layers.relu6(layers.conv2d(t.reals("image", [2, 5, 5]), 8, 1) * 9)
    kept, changed = layers.split(x, [4, 4], dim=1)
    changed = layers.conv2d(changed, 4, 3, padding=1, groups=4, use_cudnn=False)
    x = layers.reshape(layers.concat([kept, changed], axis=1), [-1, 2, 4, 5, 5])
    x = layers.reshape(layers.transpose(x, [0, 2, 1, 3, 4]), [-1, 8, 5, 5])
    logits = layers.fc(layers.pool2d(x, 5, "avg"), 3)
    t.train(layers.mean(layers.softmax_with_cross_entropy(logits, t.ids("label", 3))), [logits])
