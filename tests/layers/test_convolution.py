"""Convolution, image pooling and batch norm: what the conformance cases leave out."""

from pathlib import Path

import numpy as np
import pytest

import sampan as paddle
from engine_case import Stepper, assert_same_outputs, assert_same_results, loss_of
from resource_usage import measurable, resident
from sampan import _core, activation, attr, data_type, layer, pooling

LINEAR = activation.Identity()


def infer(output, samples, parameters=None):
    parameters = parameters or paddle.parameters.create(output)
    return paddle.infer(output, parameters, [(sample,) for sample in samples])


def train(output, batches):
    """The parameters after steps that move only the statistics."""
    cost = layer.sum_cost(output)
    parameters = paddle.parameters.create(cost)
    trainer = paddle.trainer.SGD(cost, parameters, paddle.optimizer.Momentum(learning_rate=0.0))
    trainer.train(
        lambda: ([(sample,) for sample in batch] for batch in batches), 1, lambda _event: None
    )
    return parameters


def branching_network(case):
    photos = list(case.random.normal(size=(5, 3 * 40 * 36)))
    x = case.given(data_type.dense_vector(3 * 40 * 36), photos, height=40, width=36)
    x = layer.img_conv(x, 3, 16, padding=1)
    # Batch norm cancels a bias, whose gradient would be nothing but rounding.
    linear = {"act": LINEAR, "bias_attr": paddle.attr.Param(is_static=True)}
    y = layer.batch_norm(layer.img_conv(x, 3, 16, padding=1, groups=16, **linear))
    y = layer.batch_norm(layer.img_conv(y, 1, 16, **linear), LINEAR)
    y = layer.dropout(layer.addto([x, y], activation.Relu()), 0.25)
    z = layer.concat([layer.img_conv(y, 1, 5), layer.img_conv(y, 3, 35, padding=1), x])
    z = layer.img_pool(z, 3, num_channels=56, stride=2)
    return [layer.img_conv(z, 3, 70, stride=2, shared_biases=False), y]


@pytest.mark.parametrize("off", ["layout", "fuse", "all"])
def test_passes_change_nothing(case, off):
    outputs = branching_network(case)
    costs = [loss_of(output) for output in outputs]
    parameters = case.parameters(costs)
    found, expected = (Stepper(case, costs, parameters, outputs, x).step() for x in ("", off))
    assert_same_results(found, expected, 1e-5)
    assert_same_outputs(case.infer(outputs, parameters), case.infer(outputs, parameters, off), 1e-5)


@pytest.mark.parametrize("samples", [1, 5])
def test_inference_has_the_same_bits_on_any_number_of_threads(case, samples):
    outputs = branching_network(case)
    case.columns = {name: column[:samples] for name, column in case.columns.items()}
    parameters = case.parameters(outputs)
    results = []
    for threads in (1, 7):
        paddle.init(threads=threads)
        results.append(case.infer(outputs, parameters))
    assert_same_outputs(*results, 0)


def test_new_filters_replace_the_packed_ones(case):
    y = layer.img_conv(case.data(9), 3, 1, "c", num_channels=1, act=LINEAR, bias_attr=False)
    parameters = paddle.parameters.create(y)
    for number in (1, 2):
        parameters["_c.w0"] = np.full((1, 9), number)
        assert infer(y, [np.ones(9)], parameters).tolist() == [[9 * number]]


def clip_model():
    x = layer.data("clip", data_type.dense_vector(12 * 12))
    x = layer.batch_norm(layer.img_conv(x, 5, 8, num_channels=1, stride=(3, 2), padding=(0, 2)))
    return layer.spp(layer.img_pool(x, 2, padding=1), pyramid_height=2)


@pytest.mark.usefixtures("no_garbage")
def test_memory_does_not_grow_with_the_sizes_seen(case):
    y = clip_model()
    inference = paddle.inference.Inference(paddle.parameters.create(y), y)
    live = []
    for width in range(5, 80):
        assert inference.infer([(np.ones((12, width)),)]).shape == (1, 8 * 5)
        live.append(_core.memory_statistics()["live_bytes"])
    assert max(live[1:]) <= live[0]


@measurable
def test_a_wide_transposed_stride_takes_memory_only_for_the_result(case):
    stride = 2**21
    x = layer.data("x", data_type.dense_vector(2), height=1, width=2)
    y = layer.img_conv(x, 1, 1, "c", 1, act=LINEAR, stride=stride, stride_y=1, trans=True)
    parameters = paddle.parameters.create(y)
    parameters["_c.w0"], parameters["_c.wbias"] = np.full((1, 1), 3), np.full((1, 1), 0.5)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident("VmHWM")
    (result,) = infer(y, [[1.0, 2.0]], parameters)
    assert resident("VmHWM") - before < 10 * result.nbytes
    assert (result[0], result[stride]) == (3.5, 6.5)
    assert np.all(result[1:stride] == 0.5)


@pytest.mark.parametrize(
    ("shape", "message"),
    [((12, 4), "window of 5 x 5 .* 12 x 4 images"), ((2, 12, 12), "1 channels of 12 x 12")],
)
def test_images_that_do_not_fit_are_refused(case, shape, message):
    with pytest.raises(paddle.DataError, match=message):
        infer(clip_model(), [np.ones(shape)])


@pytest.mark.parametrize("kind", [pooling.Max, pooling.Avg])
def test_a_window_outside_the_image_gives_zero(case, kind):
    x = layer.data("x", data_type.dense_vector(1), height=1, width=1)
    y = layer.img_pool(x, 1, pool_type=kind(), padding=1, padding_y=0)
    assert infer(y, [[-2.0]]).tolist() == [[0, -2, 0]]


def test_a_pyramid_has_all_its_bins_when_the_padding_is_odd(case):
    x = layer.data("x", data_type.dense_vector(9), height=3, width=3)
    assert infer(layer.spp(x, pyramid_height=2), [np.arange(9.0)]).tolist() == [[8, 0, 2, 6, 8]]


@pytest.mark.parametrize(("volume", "winners"), [(False, 4), (True, 1)])
def test_ties_share_the_gradient_of_a_maximum_only_in_flat_images(case, volume, winners):
    x = case.given(data_type.dense_vector(4), [np.ones(4)], height=2, width=2)
    x = layer.addto(x, name="x", bias_attr=attr.Param(initial_std=0))
    cost = layer.sum_cost(layer.img_pool3d(x, (2, 2, 1)) if volume else layer.img_pool(x, 2))
    gradient = Stepper(case, [cost], paddle.parameters.create(cost)).step().gradients["_x.wbias"]
    assert gradient.tolist() == [1] * winners + [0] * (4 - winners)


def test_the_layout_of_transposed_filters_for_volumes(case):
    x = layer.data("x", data_type.dense_vector(4), depth=1, height=1, width=1)
    y = layer.img_conv3d(x, 2, 6, "c", act=LINEAR, groups=2, bias_attr=False, trans=True)
    parameters = paddle.parameters.create(y)
    sample = case.random.normal(size=4)
    filters = parameters["_c.w0"].reshape(2, 3, 8, 2)
    expected = np.einsum("gftc,gc->gft", filters, sample.reshape(2, 2))
    np.testing.assert_allclose(infer(y, [sample], parameters)[0], expected.ravel(), atol=1e-5)


def test_a_volume_is_padded_only_where_asked(case):
    x = layer.data("x", data_type.dense_vector(8), depth=2, height=2, width=2)
    y = layer.img_conv3d(x, 1, 1, padding=(1, 0, 2))
    assert (y.depth, y.height, y.width) == (6, 2, 4)


def test_the_variance_of_numbers_far_from_zero(case):
    batch = (case.random.normal(size=(7, 3, 30, 30)) + 1e4).astype(np.float32)
    x = layer.data("x", data_type.dense_vector(2700), height=30, width=30)
    parameters = train(layer.batch_norm(x, name="n", moving_average_fraction=0), [batch])
    for name, moment in (("_n.w1", np.mean), ("_n.w2", np.var)):
        expected = moment(batch.astype(np.float64), axis=(0, 2, 3))
        np.testing.assert_allclose(parameters[name].ravel(), expected, rtol=1e-5)


def test_each_step_of_a_group_moves_the_averages(case):
    batch = [case.random.normal(size=(length, 2)) for length in (3, 1, 2)]
    x = layer.data("x", data_type.dense_vector_sequence(2))
    y = layer.recurrent_group(lambda row: layer.batch_norm(row, mean_var_names=["m", "v"]), x)
    parameters = train(y, [batch])
    for name, moment in (("m", np.mean), ("v", np.var)):
        expected = np.zeros(2)
        for time in range(3):
            rows = [sample[time] for sample in batch if len(sample) > time]
            expected = 0.9 * expected + 0.1 * moment(rows, axis=0)
        np.testing.assert_allclose(parameters[name].ravel(), expected, atol=1e-6)


def test_a_batch_without_rows_leaves_the_averages(case):
    x = layer.data("x", data_type.dense_vector_sequence(1))
    parameters = train(layer.batch_norm(x, name="n"), [[[[10.0]]], [[], []]])
    np.testing.assert_allclose(parameters["_n.w1"], [[1.0]], rtol=1e-6)


def test_inference_in_a_group_uses_the_averages(case):
    def step(row):
        total = layer.addto([row, layer.memory(name="state", size=1)])
        return layer.batch_norm(total, name="state", mean_var_names=["m", "v"])

    y = layer.recurrent_group(step, layer.data("x", data_type.dense_vector_sequence(1)))
    parameters = paddle.parameters.create(y)
    parameters["m"], parameters["v"] = np.array([[1.0]]), np.array([[4.0]])
    found = infer(y, [[[5.0], [3.0], [-9.0]], [[3.0]]], parameters)
    np.testing.assert_allclose(np.ravel(found), [2, 2, 0, 1], atol=1e-4)


@pytest.mark.parametrize(
    ("side", "filters", "groups", "bias"),
    [(3, 20, 1, True), (1, 20, 1, False), (1, 300, 1, True), (3, 6, 6, False), (3, 4, 2, True)],
)
def test_folded_batch_norm_follows_every_write_to_its_parameters(
    monkeypatch, side, filters, groups, bias
):
    random = np.random.default_rng(0)
    x = layer.data("x", data_type.dense_vector(6 * 9 * 7), height=9, width=7)
    cost = layer.sum_cost(
        layer.batch_norm(
            layer.img_conv(x, side, filters, groups=groups, act=LINEAR, bias_attr=bias)
        )
    )
    parameters = paddle.parameters.create(cost)
    trainers = []
    for off in ("", "fuse"):
        monkeypatch.setenv("SAMPAN_DISABLE_PASSES", off)
        trainers.append(paddle.trainer.SGD(cost, parameters, paddle.optimizer.Adam()))
    batch = [(row,) for row in random.normal(size=(3, x.size))]
    for name in parameters.names():
        parameters.set(name, random.uniform(0.5, 1.5, parameters.get_shape(name)))
        folded, plain = (trainer.test(lambda: [batch]).cost for trainer in trainers)
        assert folded == pytest.approx(plain, rel=1e-5)


@pytest.mark.parametrize("stride", [1, 2])
def test_an_infinity_at_the_edge_of_a_depthwise_filter_stays_one(case, stride):
    x = layer.data("x", data_type.dense_vector(2 * 4 * 4), height=4, width=4)
    y = layer.img_conv(x, 3, 2, act=LINEAR, groups=2, stride=stride, padding=1)
    image = np.zeros((2, 4, 4))
    image[0, 0, 0] = image[1, 3, 3] = np.inf
    result = infer(y, [image.ravel()])
    assert not np.isnan(result).any()
    assert np.isinf(result).sum() == 2 * (2 // stride) ** 2
