"""Residual blocks with channel gates and grouped convolutions, smoothed labels and a warm-up."""

import paddle.fluid as fluid
from paddle.fluid import layers
from paddle.fluid.layers.learning_rate_scheduler import _decay_step_counter


def normalised(x, filters, size, stride=1, groups=1, act="relu"):
    x = layers.conv2d(x, filters, size, stride, size // 2, groups=groups, bias_attr=False)
    return layers.batch_norm(x, act=act)


def warm_rate():
    step = _decay_step_counter()
    rate = layers.create_global_var([1], 0.0, "float32", persistable=True, name="rate")
    epoch, warm = layers.floor(step / 1), layers.fill_constant([1], "float32", 2, force_cpu=True)
    with layers.Switch() as switch:
        with switch.case(epoch < warm):
            layers.assign(0.02 * ((step + 1) / 2), rate)
        with switch.default():
            layers.assign(0.02 * (layers.cos((step - 2) * 0.5) + 1) / 2, rate)
    return rate


def case(t):
    x = layers.pool2d(normalised(t.reals("image", [3, 9, 9]), 4, 3), 3, "max", 2, 1)
    y = normalised(normalised(x, 4, 3, 2, groups=2), 6, 1, act=None)
    squeezed = layers.fc(layers.pool2d(y, 0, "avg", global_pooling=True), 2, act="relu")
    y = layers.elementwise_mul(y, layers.fc(squeezed, 6, act="sigmoid"), axis=0)
    x = layers.elementwise_add(normalised(x, 6, 1, 2, act=None), y, act="relu")
    p = layers.softmax(layers.fc(layers.pool2d(x, 0, "avg", global_pooling=True), 4))
    smooth = layers.label_smooth(layers.one_hot(t.ids("label", 4), 4), epsilon=0.1)
    decay = fluid.regularizer.L2Decay(0.01)
    cost = layers.mean(layers.cross_entropy(p, smooth, soft_label=True))
    test = fluid.default_main_program().clone(for_test=True)
    rate = warm_rate()
    fluid.optimizer.Momentum(rate, 0.9, regularization=decay).minimize(cost)
    t.start()
    for step in range(4):
        t.run(f"step {step}", [cost, rate], step)
    t.run("test", [p], 0, test)
    t.note_parameters()
