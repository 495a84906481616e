"""Convolution, image pooling and batch norm."""

import math

import pytest

from engine_case import FILLED, NESTED, ROWS, SEQUENCES, level_of
from sampan import activation, attr, data_type, layer, pooling

LINEAR, TANH = activation.Identity(), activation.Tanh()


def images(case, channels, *extent, shape=ROWS):
    """Images or volumes behind a parameter, so that their gradient is checked too."""
    axes = dict(zip(("width", "height", "depth"), reversed(extent), strict=False))
    size = channels * math.prod(extent)
    x = case.values(size, shape)
    same_numbers = list(case.columns.values())[-1]
    kind = data_type.dense_vector(size, level_of(shape))
    return layer.addto([x, case.given(kind, same_numbers, **axes)])


@pytest.mark.parametrize("trans", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"filter_size": 1},
        {"filter_size": 1, "stride": 2},
        {"filter_size": 3, "padding": 1, "shared_biases": False},
        {"filter_size": (3, 2), "stride": (2, 3), "padding": (2, 0), "dilation": (2, 1)},
        {"filter_size": 2, "groups": 2, "stride": 3},
        {"filter_size": 3, "groups": 4, "num_filters": 4, "stride": 2, "padding": 1},
        {"filter_size": 2, "groups": 4, "num_filters": 8},
    ],
    ids=str,
)
def test_convolution(case, options, trans):
    options = {"num_filters": 6, **options}
    case.check(layer.img_conv(images(case, 4, 5, 6), act=TANH, trans=trans, **options))


@pytest.mark.parametrize("trans", [False, True])
def test_convolution_of_volumes(case, trans):
    x = images(case, 4, 3, 4, 2)
    window = {"filter_size": (2, 3, 2), "stride": (1, 2, 2), "padding": (0, 1, 1)}
    case.check(layer.img_conv3d(x, num_filters=6, groups=2, act=TANH, trans=trans, **window))


@pytest.mark.parametrize("join", [layer.mixed, layer.concat])
def test_projections_with_a_bias_for_each_channel(case, join):
    x = images(case, 2, 4, 3)
    terms = [layer.conv_projection(x, 3, 3, padding=1), layer.conv_projection(x, 1, 3)]
    case.check(join(input=terms, act=TANH, bias_attr=attr.Param()))


@pytest.mark.parametrize("trans", [False, True])
@pytest.mark.parametrize("shape", [ROWS, SEQUENCES], ids=["0", "1"])
def test_filters_for_each_row(case, shape, trans):
    x, filters = images(case, 2, 4, 3, shape=shape), case.values(3 * 2 * 2 * 2, shape)
    case.check(layer.mixed(input=layer.conv_operator(x, filters, 2, 3, stride=2, trans=trans)))


@pytest.mark.parametrize(
    "options",
    [
        {"pool_type": pooling.Max()},
        {"pool_type": pooling.Max(), "ceil_mode": False},
        {"pool_type": pooling.Avg()},
        {"pool_type": pooling.Avg(), "exclude_mode": False},
    ],
)
def test_pooling(case, options):
    case.check(layer.img_pool(images(case, 3, 5, 6), 3, stride=2, padding=1, **options))


@pytest.mark.parametrize("kind", [pooling.Max, pooling.Avg])
def test_pooling_of_volumes_and_pyramids(case, kind):
    case.check(
        layer.img_pool3d(images(case, 2, 3, 4, 5), 2, pool_type=kind(), stride=2),
        layer.spp(images(case, 2, 5, 3), pool_type=kind(), pyramid_height=3),
    )


@pytest.mark.parametrize("act", [LINEAR, TANH, activation.Relu(), activation.BRelu()])
def test_batch_norm_of_images(case, act):
    scale = attr.Param(initial_mean=20 if isinstance(act, activation.BRelu) else 1, initial_std=0.1)
    case.check(layer.batch_norm(images(case, 3, 2, 4), act, param_attr=scale))


@pytest.mark.parametrize("shape", [ROWS, SEQUENCES, NESTED], ids=["0", "1", "2"])
def test_batch_norm_of_vectors(case, shape):
    case.check(
        layer.batch_norm(case.values(5, shape)),
        layer.batch_norm(case.data(3, shape), LINEAR, bias_attr=False),
    )


@pytest.mark.parametrize("reverse", [False, True])
def test_batch_norm_in_a_group(case, reverse):
    def step(x):
        before = layer.memory(name="state", size=3)
        state = layer.batch_norm(layer.fc([layer.batch_norm(x), before], 3), TANH, name="state")
        return layer.batch_norm(state, LINEAR)

    x = case.values(4, [3, 3, 0, 4, 3, 2])
    case.check(layer.recurrent_group(step, x, reverse=reverse), tolerance=1e-5)


def test_a_convolutional_cell(case):
    def step(x):
        before = layer.memory(name="state", size=2 * 3 * 3)
        both = [layer.img_conv(y, 3, 2, num_channels=2, padding=1, act=LINEAR) for y in (x, before)]
        return layer.img_pool(layer.addto(both, TANH, name="state"), 2)

    case.check(layer.recurrent_group(step, images(case, 2, 3, 3, shape=FILLED)))


def test_a_residual_block_on_images_of_the_size_that_the_batch_gives(case):
    x = case.given(data_type.dense_vector(2 * 16), list(case.random.normal(size=(3, 2, 5, 7))))
    x = layer.img_conv(x, 3, 4, num_channels=2, padding=1, act=TANH)
    y = layer.batch_norm(layer.img_conv(x, 3, 4, padding=1, act=LINEAR, bias_attr=False))
    y = layer.concat([layer.addto([x, y], TANH), layer.img_conv(x, 1, 2, act=TANH)])
    y = layer.img_pool(y, 2, num_channels=6, stride=2)
    case.check(layer.spp(y, pyramid_height=2))
