"""The image layers that neither convolve nor pool, detection, and CTC."""

import pytest

from engine_case import ROWS, SEQUENCES
from sampan import activation, data_type, layer

CHANNELS, HEIGHT, WIDTH = 4, 3, 5


def trained(x):
    """Puts a parameter behind every pixel."""
    return layer.img_conv(x, 3, CHANNELS, num_channels=2, padding=1, act=activation.Tanh())


def images(case, shape=ROWS):
    return trained(case.data(2 * HEIGHT * WIDTH, shape, height=HEIGHT, width=WIDTH))


def images_of_undeclared_size(case):
    column = [case.random.uniform(-1, 1, (2, HEIGHT, WIDTH)) for _ in ROWS]
    return trained(case.given(data_type.dense_array(2 * 6 * 6), column))


def patches(x, **options):
    return layer.block_expand(x, **{"stride_x": 1, "stride_y": 1, **options})


FUNCTIONS = {
    "cmrnorm": lambda x: layer.img_cmrnorm(x, 3, scale=2.0),
    "cmrnorm_even": lambda x: layer.img_cmrnorm(x, 2, scale=3.0, power=0.6),
    "cross_channel_norm": layer.cross_channel_norm,
    "maxout": lambda x: layer.maxout(x, 2),
    "enlarge": lambda x: layer.bilinear_interp(x, 7, 4),
    "shrink": lambda x: layer.bilinear_interp(x, 2, 1),
    "pad": lambda x: layer.pad(x, [1, 0], [0, 2], [2, 1]),
    "rotate": lambda x: layer.rotate(x, x.height, x.width),
    "crop": lambda x: layer.crop(x, [1, 0, 2], axis=1, shape=[1, 2, 2, 3]),
    "switch_order": lambda x: layer.switch_order(x, reshape_axis=1),
    "slices": lambda x: layer.mixed(input=layer.slice_projection(x, [(0, 1), (2, 4)])),
    "columns": lambda x: patches(x, block_x=1, block_y=HEIGHT),
    "patches": lambda x: patches(x, block_x=3, block_y=2, stride_x=2, padding_x=1, padding_y=2),
}


@pytest.mark.parametrize("shape", [ROWS, SEQUENCES])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_image_function(case, name, shape):
    case.check(FUNCTIONS[name](images(case, shape)))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_extent_from_the_batch(case, name):
    y = FUNCTIONS[name](images_of_undeclared_size(case))
    case.check_cost(layer.sum_cost(layer.addto(y, activation.Square())))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_inside_a_loop(case, name):
    def step(x):
        y = FUNCTIONS[name](layer.addto([x, layer.memory("state", x.size)]))
        if name in ("columns", "patches"):
            y = layer.last_seq(y)
        return layer.fc(y, x.size, name="state")

    case.check(layer.recurrent_group(step, images(case, SEQUENCES)))


@pytest.mark.parametrize("axis", [2, 3])
def test_switch_order_to_rows(case, axis):
    case.check(layer.switch_order(images(case), reshape_axis=axis))


def test_crop_of_the_batch_and_by_a_reference(case):
    x, reference = images(case), case.data(6, height=2, width=3)
    case.check(layer.crop(x, 1, axis=0, shape=[3, 2, 2, 2]), layer.crop([x, reference], [1, 2]))


def test_scale_sub_region(case):
    boxes = [[1, 4, 1, 3, 1, 5], [2, 3, 2, 2, 4, 5], [1, 1, 1, 1, 6, 5], *[[4, 4, 3, 3, 5, 5]] * 2]
    indices = case.given(data_type.dense_vector(6), boxes)
    x = images(case)
    case.check(
        layer.scale_sub_region(x, indices, -2),
        layer.scale_sub_region(layer.addto([x, x]), indices, 0),
    )


def test_roi_pool(case):
    regions = [[0, 0, 0, 9, 5], [0, 2, 1, 6, 4], [4, -4, -4, 3, 3], [2, 30, 30, 40, 40], [1] * 5]
    rois = case.given(data_type.dense_vector(5), regions)
    case.check(layer.roi_pool(images(case), rois, 3, 2, 0.5))


def test_multibox_loss(case):
    picture = case.data(2 * 6 * 8, height=6, width=8)
    maps = [layer.img_conv(picture, k, 2, stride=k, act=activation.Tanh()) for k in (2, 3)]
    priors = [layer.priorbox(x, picture, [2], [0.1, 0.1, 0.2, 0.2], [3]) for x in maps]
    loc, conf = (
        [layer.img_conv(x, 1, 3 * n, act=activation.Linear()) for x in maps] for n in (4, 3)
    )
    boxes = [
        [[1 + i % 2, *corner, *(corner + 0.4), 0] for i, corner in enumerate(corners)]
        for corners in (case.random.uniform(0, 0.5, (count, 2)) for count in SEQUENCES)
    ]
    label = case.given(data_type.dense_vector_sequence(6), boxes)
    cost = layer.multibox_loss(loc, conf, layer.concat(priors), label, 3, overlap_threshold=0.4)
    case.check_cost(cost, coeff=1 / len(ROWS))


def ctc_of(case, kind, frames, labels, **options):
    scores = case.values(4, frames)
    label = case.given(data_type.integer_value_sequence(3), labels)
    if kind == "warp_ctc":
        return layer.warp_ctc(scores, label, **options)
    return layer.ctc(layer.addto(scores, activation.Softmax()), label, **options)


@pytest.mark.filterwarnings("ignore:.*cannot be aligned")
@pytest.mark.parametrize("kind", ["ctc", "warp_ctc"])
def test_ctc(case, kind):
    labels = [[1, 2, 1], [], [], [2, 2], [1, 1], [2]]
    case.check_cost(ctc_of(case, kind, [7, 0, 2, 3, 2, 1], labels))


@pytest.mark.parametrize("kind", ["ctc", "warp_ctc"])
def test_norm_by_times_divides_only_the_gradient(case, kind):
    case.check_cost(ctc_of(case, kind, [4, 4], [[1], [2, 1]], norm_by_times=True), coeff=1 / 4)


def test_ctc_of_probabilities_that_do_not_add_up_to_one(case):
    label = case.given(data_type.integer_value_sequence(3), [[0, 1], [2, 2]])
    case.check_cost(layer.ctc(case.values(4, [3, 5], 0.1, 0.9), label))


def test_ctc_of_each_sub_sequence_in_a_group(case):
    frames = case.values(3, [[3, 2], [4]])
    label = case.given(data_type.integer_value_sub_sequence(2), [[[0, 1], [1]], [[0, 0]]])
    cost = layer.recurrent_group(lambda x, y: layer.warp_ctc(x, y, blank=2), [frames, label])
    case.check_cost(cost)
