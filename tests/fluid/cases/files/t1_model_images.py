"""Saved by the original: a residual network, with all parameters in one file."""

from paddle.fluid import layers


def make(t):
    x = layers.batch_norm(layers.conv2d(t.reals("image", [2, 6, 6]), 3, 3, padding=1), act="relu")
    x = layers.elementwise_add(
        x, layers.conv2d(x, 3, 3, padding=1, groups=3, use_cudnn=False), act="relu"
    )
    p = layers.fc(layers.dropout(layers.pool2d(x, 2, "avg", 2), 0.3), 4, act="softmax")
    t.save_model(["image"], [p], model_filename="model", params_filename="params")


def case(t):
    t.reals("image", [2, 6, 6])
    t.run_model(model_filename="model", params_filename="params")
