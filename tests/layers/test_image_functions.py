"""The image layers that neither convolve nor pool, against NumPy, and the checks of all of them."""

import numpy as np
import pytest

import sampan as paddle
from engine_case import Case
from sampan import DataError, ModelError, _core, attr, data_type, layer, pooling

CHANNELS = 4


def output(case, y):
    return case.infer(y, case.parameters(y))[0]["value"]


def batch(case, height, width, declared=True, count=3):
    """Images, and a layer that passes them on and knows their channels."""
    x = case.random.normal(size=(count, CHANNELS, height, width)).astype(np.float32)
    if declared:
        kind = data_type.dense_vector(x[0].size)
        return x, case.given(kind, list(x), height=height, width=width)
    data = case.given(data_type.dense_array(CHANNELS * 36), list(x))
    return x, layer.img_pool(data, 1, num_channels=CHANNELS)


def response_norm(x):
    sums = [np.square(x[:, max(c - 1, 0) : c + 3]).sum(1) for c in range(CHANNELS)]
    return x * (1 + 2 / 4 * np.stack(sums, 1)) ** -0.6


def resized(x, height, width):
    for axis, count in ((2, height), (3, width)):
        places = np.linspace(0, x.shape[axis] - 1, count)
        x = np.apply_along_axis(lambda v, at=places: np.interp(at, range(len(v)), v), axis, x)
    return x


FUNCTIONS = {
    "cmrnorm": (lambda x: layer.img_cmrnorm(x, 4, 2, 0.6), response_norm),
    "cross_channel_norm": (
        lambda x: layer.cross_channel_norm(x, param_attr=attr.Param(initial_mean=2, initial_std=0)),
        lambda x: 2 * x / np.sqrt(np.square(x).sum(1, keepdims=True) + 1e-6),
    ),
    "maxout": (lambda x: layer.maxout(x, 2), lambda x: np.maximum(x[:, ::2], x[:, 1::2])),
    "enlarge": (lambda x: layer.bilinear_interp(x, 9, 4), lambda x: resized(x, 4, 9)),
    "shrink": (lambda x: layer.bilinear_interp(x, 1, 2), lambda x: resized(x, 2, 1)),
    "pad": (
        lambda x: layer.pad(x, [1, 0], None, [2, 1]),
        lambda x: np.pad(x, [(0, 0), (1, 0), (0, 0), (2, 1)]),
    ),
    "rotate": (lambda x: layer.rotate(x, x.height, x.width), lambda x: np.rot90(x, -1, (2, 3))),
    "crop_columns": (lambda x: layer.crop(x, 1, 3, [0, 0, 0, 1]), lambda x: x[..., 1:2]),
    "crop_all": (
        lambda x: layer.crop(x, [1, 2, 0, 1], 0, [2, 2, 1, 1]),
        lambda x: x[1:3, 2:4, :1, 1:2],
    ),
    "image_rows": (lambda x: layer.switch_order(x, None, 1), lambda x: x.transpose(0, 2, 3, 1)),
    "pixel_rows": (
        lambda x: layer.switch_order(x, None, 3),
        lambda x: x.transpose(0, 2, 3, 1).reshape(-1, CHANNELS),
    ),
    "slices": (
        lambda x: layer.mixed(input=layer.slice_projection(x, [(0, 1), (2, 4)])),
        lambda x: x[:, [0, 2, 3]],
    ),
}


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize("extent", [(1, 2), (5, 3), (19, 37)])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_values(name, extent, declared):
    case, (build, compute) = Case(), FUNCTIONS[name]
    x, images = batch(case, *extent, declared)
    y, wanted = build(images), compute(x)
    np.testing.assert_allclose(output(case, y).values, wanted.reshape(len(wanted), -1), 1e-4, 1e-5)
    assert not declared or y.size == wanted[0].size


def patches(image, block, stride, padding):
    counts = [
        max(-((b - n - 2 * p) // s), 0) + 1
        for n, b, s, p in zip(image.shape[1:], block, stride, padding, strict=True)
    ]
    padded = np.pad(image, [(0, 0), (padding[0], 20), (padding[1], 20)])
    return [
        padded[:, i * stride[0] :, j * stride[1] :][:, : block[0], : block[1]].ravel()
        for i, j in np.ndindex(*counts)
    ]


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize("width", [1, 6, 35])
@pytest.mark.parametrize(
    "window",
    [
        ((5, 1), (1, 1), (0, 0)),
        ((5, 1), (1, 2), (0, 0)),
        ((2, 3), (3, 2), (1, 4)),
        ((7, 8), (2, 2), (0, 0)),
    ],
)
def test_block_expand(window, width, declared):
    case = Case()
    x, images = batch(case, 5, width, declared)
    found = output(case, layer.block_expand(images, *(n for y, x in window for n in (x, y))))
    wanted = [patches(image, *window) for image in x]
    np.testing.assert_array_equal(found.values, np.concatenate(wanted))
    assert found.offsets[0].tolist() == [i * len(wanted[0]) for i in range(4)]


def test_the_patches_of_a_sequence_of_images_are_nested():
    case = Case()
    found = output(case, layer.block_expand(case.data(6, [2, 0, 1], height=2, width=3), 1, 2, 1, 1))
    assert [level.tolist() for level in found.offsets] == [[0, 2, 2, 3], [0, 3, 6, 9]]


def scaled(boxes, value=0):
    case = Case()
    x, images = batch(case, 2, 7, declared=False, count=len(boxes))
    indices = case.given(data_type.dense_vector(6), boxes)
    return x, output(case, layer.scale_sub_region(images, indices, value)).values.reshape(x.shape)


def test_scale_sub_region_takes_empty_boxes():
    x, found = scaled([[2, 3, 1, 1, 5, 7], [1, 4, 1, 2, 8, 7]], 3)
    x[0, 1:3, 0, 4:] *= 3
    np.testing.assert_array_equal(found, x)


@pytest.mark.parametrize("columns", [(0, 3), (1, 8), (1.5, 3), (1e30, 2)])
def test_scale_sub_region_refuses_a_box_outside_the_image(columns):
    with pytest.raises(DataError, match=r"sample 1: got the columns .* from 1 to 7"):
        scaled([[1] * 6, [1, 1, 1, 1, *columns]])


def pooled_regions(regions, width=5):
    case = Case()
    x, images = batch(case, 6, 8, count=len(regions))
    rois = case.given(data_type.dense_vector_sequence(width), regions)
    return x, output(case, layer.roi_pool(images, rois, 2, 1, 0.5))


@pytest.mark.parametrize("unread", [[], [99, -1]])
def test_roi_pool_of_sequences_of_regions(unread):
    regions = [[1, 1, 3, 9, 7, *unread], [0, 12, -9, 25, 0, *unread]]
    x, found = pooled_regions([regions, []], len(regions[0]))
    first = [x[1, :, 2:5, 1:4].max((1, 2)), x[1, :, 2:5, 3:6].max((1, 2))]
    second = [x[0, :, 0, 6:].max(1), np.zeros(CHANNELS)]
    np.testing.assert_array_equal(found.values, [np.stack(r, 1).ravel() for r in (first, second)])
    assert found.offsets[0].tolist() == [0, 2, 2]


@pytest.mark.parametrize(
    ("region", "message"),
    [([1, 0, 0, 1, 1], "image index 1, .* 0 to 0"), ([0, 0, 0, 1e20, 1], "got the corner")],
)
def test_roi_pool_refuses_a_bad_region(region, message):
    with pytest.raises(DataError, match=message):
        pooled_regions([[region]])


def test_a_batch_that_does_not_fit_is_refused():
    case = Case()
    _, images = batch(case, 2, 3, declared=False)
    with pytest.raises(DataError, match="are only 4 x 2 x 3"):
        output(case, layer.crop(images, 1, 2, [1, 1, 4, 4]))
    with pytest.raises(DataError, match=r"takes 4 images .* the batch has 3"):
        output(case, layer.crop(images, 0, 0, [4, 1, 1, 1]))
    with pytest.raises(DataError, match="needs 1 channels of 2 x 3 pixels"):
        output(case, layer.img_cmrnorm(images.parents[0], 3, num_channels=1))
    with pytest.raises(ModelError, match="reshape_axis=2"):
        output(case, layer.switch_order(images, reshape_axis=2))


@pytest.mark.usefixtures("no_garbage")
def test_memory_does_not_grow_with_the_sizes_seen():
    x = layer.data("x", data_type.dense_array(16))
    y = layer.pad(layer.img_conv(x, 1, 2, num_channels=1), [1, 1])
    y = layer.fc(layer.block_expand(y, 1, 4, 1, 1), 2)
    inference = paddle.inference.Inference(paddle.parameters.create(y), y)
    live = set()
    for width in range(1, 200):
        assert inference.infer([(np.ones((4, width)),)]).shape == (width, 2)
        live.add(_core.memory_statistics()["live_bytes"])
    assert len(live) == 1


def test_geometry_is_recorded():
    x = layer.data("x", data_type.dense_vector(4 * 6 * 8), height=6, width=8)
    for y, wanted in [
        (layer.img_conv(x, (3, 2), 5, stride=2, stride_y=1, dilation=2, dilation_y=1), (5, 5, 2)),
        (layer.img_conv(x, 3, 2, stride=2, padding=1, trans=True), (2, 11, 15)),
        (layer.img_pool(x, 3, stride=2), (4, 3, 4)),
        (layer.img_pool(x, 3, stride=2, ceil_mode=False), (4, 2, 3)),
        (layer.spp(x, pyramid_height=3), (4, 1, 21)),
        (layer.rotate(x, 6, 8), (None, 8, 6)),
        (layer.maxout(x, 2), (None, 6, 8)),
        (layer.pad(layer.maxout(x, 2), [1, 0], [1, 1]), (3, 8, 8)),
    ]:
        assert (y.num_filters, y.height, y.width) == wanted


def test_convolution_terms_have_a_bias_for_each_channel():
    case = Case()
    _, x = batch(case, 3, 3)
    zeros = attr.Param(initial_std=0)
    for join, filters in [(layer.mixed, (2, 2)), (layer.concat, (2, 3))]:
        terms = [layer.conv_projection(x, 2, count, param_attr=zeros) for count in filters]
        y = join(input=terms, bias_attr=attr.Param("bias"))
        parameters = paddle.parameters.create(y)
        found = paddle.infer(y, parameters, case.samples)
        np.testing.assert_array_equal(found[0], parameters["bias"].repeat(4))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: layer.img_conv(layer.fc(x, 9), 2, 2), "channels .* are unknown"),
        (lambda x: layer.img_conv(layer.fc(x, 7), 2, 2, num_channels=1), "1 channels of 3 x 2"),
        (lambda x: layer.img_conv(x, 2, 2, num_channels=3), "see num_channels"),
        (lambda x: layer.img_conv(x, 4, 2), "height 4 .* leaves nothing"),
        (lambda x: layer.img_conv(x, 2, 3, groups=2), "groups is 2, but must divide"),
        (lambda x: layer.img_conv(x, (1, 2, 3), 2), r"give one number, or \(x, y\)"),
        (lambda x: layer.img_conv(x, 2, 2, stride_y=0), "stride_y is 0"),
        (lambda x: layer.img_conv3d(layer.fc(x, 8), 1, 1, num_channels=1), "is no volume"),
        (lambda x: layer.img_pool(x, 2, pool_type=pooling.Sum()), "Max or Avg"),
        (lambda x: layer.conv_operator(x, x, 2, 2), "filter must have size 32"),
        (layer.spp, "pyramid_height is None"),
        (lambda x: layer.maxout(x, 3), "must divide the 4 channels"),
        (lambda x: layer.pad(x, pad_h=1), r"\[before, after\]"),
        (lambda x: layer.pad(layer.fc(x, 4)), "not known to be an image"),
        (lambda x: layer.crop(x, 0), "shape is None"),
        (lambda x: layer.crop(x, [0, 3], shape=[1, 1, 3, 3]), "3 columns from offset 3"),
        (lambda x: layer.rotate(x, 7, 2), "7 x 2 planes"),
        (lambda x: layer.block_expand(x, 1, 1), "stride_x is 0"),
        (lambda x: layer.slice_projection(x, [(0, 2), (1, 3)]), r"slice \(1, 3\)"),
        (lambda x: layer.priorbox(x, x, [1], [0.1] * 4, [2]), "leave 1 out"),
        (lambda x: layer.priorbox(x, x, [2], [0.1] * 4, [2, 3]), "one min_size"),
        (lambda x: layer.detection_output(x, x, layer.fc(x, 8), 2), "input_loc holds 60"),
        (lambda x: paddle.networks.img_conv_group(x, [2], 2, conv_padding=[1, 1]), "2 entries"),
        (
            lambda x: layer.concat(
                [layer.conv_projection(x, k, 2) for k in (1, 2)], bias_attr=attr.Param()
            ),
            "equally many pixels",
        ),
    ],
)
def test_mistakes_are_reported_at_the_call(build, message):
    with pytest.raises(ModelError, match=message):
        build(layer.data("x", data_type.dense_vector(60), height=3, width=5))


def test_an_image_keeps_its_extent_through_arithmetic():
    wide = layer.data("wide", data_type.dense_vector(36), height=4, width=9)
    pooled = [layer.img_pool(x, 2, num_channels=1) for x in (wide + wide, layer.fc(wide, 36))]
    assert [(y.height, y.width) for y in pooled] == [(3, 8), (5, 5)]
