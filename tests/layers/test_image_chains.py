"""Chains, which take a few images at a time through several ops, against one op at a time."""

import numpy as np
import pytest

import sampan as paddle
from engine_case import Stepper, assert_same_outputs, assert_same_results, loss_of
from sampan import activation, data_type, layer

LINEAR = activation.Identity()


def photos(case, count, height, width, mean=0.0):
    pixels = list(case.random.normal(mean, size=(count, 3 * height * width)))
    return case.given(
        data_type.dense_vector(3 * height * width), pixels, height=height, width=width
    )


def normalized(x, filters, size, stride=1, groups=1, act=None):
    window = {"stride": stride, "padding": size // 2, "groups": groups}
    x = layer.img_conv(x, size, filters, act=LINEAR, bias_attr=False, **window)
    return layer.batch_norm(x, act or activation.Relu())


def separable(x, act=None):
    x, channels = normalized(x, 16, 3, 2, act=act), 16
    for filters, stride in [(32, 1), (21, 2), (80, 1), (144, 2), (200, 1), (16, 1)]:
        x = normalized(x, channels, 3, stride, channels, act)
        x, channels = normalized(x, filters, 1, act=act), filters
    return [x]


def residual(x, act=None):
    first = x = normalized(x, 12, 3, act=act)
    for filters, stride in [(12, 1), (20, 2), (20, 1)]:
        shortcut = normalized(x, filters, 1, 2, act=LINEAR) if stride == 2 else x
        y = normalized(normalized(x, filters, 3, stride, act=act), filters, 3, act=LINEAR)
        x = layer.addto([y, shortcut], act or activation.Relu())
    return [x, first]


def plain(x, act=None):
    x = layer.img_conv(x, 5, 6, padding=2, act=act)
    x = layer.img_conv(x, 5, 6, stride=2, groups=6, act=act)
    x = layer.img_conv(x, 3, 4, stride=2, trans=True, act=act)
    return [layer.img_conv(x, 3, 6, groups=2, act=act)]


NETWORKS = [separable, residual, plain]


# A ReLU's gradient jumps where rounding moves its argument across 0, so ReLUs get few pixels.
@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize(
    ("count", "side", "threads", "act"),
    [
        (4, 14, 2, activation.Relu()),
        (1, 30, 1, LINEAR),
        (3, 30, 2, LINEAR),
        (23, 45, 1, activation.Tanh()),
        (23, 45, 3, LINEAR),
    ],
)
def test_chains_give_the_gradients_of_single_ops(case, network, count, side, threads, act):
    outputs = network(photos(case, count, side, side + 3), act)
    costs = [loss_of(output) for output in outputs]
    parameters = case.parameters(costs)
    paddle.init(threads=threads)
    expected = Stepper(case, costs, parameters, outputs, passes_off="fuse").step()
    stepper = Stepper(case, costs, parameters, outputs)
    found = stepper.step()
    assert_same_results(found, expected, 2e-3)
    assert_same_results(stepper.step(), found, 0)


@pytest.mark.parametrize("network", NETWORKS)
def test_an_images_bits_depend_on_neither_its_batch_nor_the_threads(case, network):
    outputs = network(photos(case, 13, 50, 41))
    parameters = case.parameters(outputs)
    whole = case.infer(outputs, parameters)
    assert_same_outputs(whole, case.infer(outputs, parameters, "fuse"), 1e-4)
    (images,) = case.columns.values()
    for threads, count in [(1, 1), (1, 13), (2, 1), (2, 3), (2, 4), (3, 2), (3, 12), (7, 1)]:
        paddle.init(threads=threads)
        case.columns = dict.fromkeys(case.columns, images[:count])
        for found, expected in zip(case.infer(outputs, parameters), whole, strict=True):
            np.testing.assert_array_equal(found["value"].values, expected["value"].values[:count])


@pytest.mark.parametrize("threads", [1, 3])
def test_a_chain_measures_a_small_variance_beside_a_large_mean(case, threads):
    x = layer.img_conv(photos(case, 9, 40, 40, mean=1000), 1, 5, act=LINEAR)
    y = layer.batch_norm(x, LINEAR, moving_average_fraction=0.0, name="norm")
    cost = layer.sum_cost(y)
    parameters = case.parameters(cost)
    paddle.init(threads=threads)
    pixels = paddle.infer(x, parameters, case.samples).reshape(9, 5, -1).astype(float)
    trainer = paddle.trainer.SGD(cost, parameters, paddle.optimizer.Momentum(learning_rate=0.0))
    trainer.train(lambda: [case.samples], 1, lambda _event: None)
    np.testing.assert_allclose(parameters["_norm.w1"].ravel(), pixels.mean((0, 2)), 1e-6)
    np.testing.assert_allclose(parameters["_norm.w2"].ravel(), pixels.var((0, 2)), 1e-4)


def test_what_inference_keeps_between_batches_follows_the_parameters_and_the_images(case):
    # With no declared height and width, each batch brings its own.
    x = layer.data("image", data_type.dense_vector(3 * 24 * 24))
    x = layer.batch_norm(layer.img_conv(x, 3, 16, num_channels=3, padding=1, act=LINEAR))
    x = normalized(layer.img_conv(x, 1, 16, name="bare"), 16, 3, groups=16)
    output = normalized(x, 32, 1)
    parameters = case.parameters(output)
    paddle.init(threads=2)
    kept = paddle.inference.Inference(parameters, output)
    kept._values = parameters._values  # not a snapshot, so that it sees the writes
    for name in [None, *parameters.names()]:
        if name is not None:
            parameters[name] = parameters[name] * 1.25
        for shape in [(3, 24, 24), (3, 24, 24), (3, 16, 36), (3, 10, 8), (3, 24, 24)]:
            batch = [(case.random.normal(size=shape),)]
            expected = paddle.inference.Inference(parameters, output).infer(batch)
            np.testing.assert_array_equal(kept.infer(batch), expected)
