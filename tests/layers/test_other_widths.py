"""Images may be of another size than their data layer. Each layer then follows them, or refuses.

A layer of size 1 once kept that width in the graph, so sums were skipped and gradients were
narrower than their values. Elsewhere a single number was spread over an image that met it.
"""

import numpy as np
import pytest

import sampan as paddle
from engine_case import Case, Stepper, assert_close, assert_same_outputs
from sampan import activation, data_type, evaluator, layer, pooling

LENGTHS = [2, 1, 3]
PASSES_OFF = pytest.mark.parametrize("passes_off", ["", "all"])


def fed(case, size, shape, flat=False):
    """Sequences of arrays of that shape, for a data layer of that size."""
    column = [case.random.uniform(0.1, 1, (length, *shape)) for length in LENGTHS]
    column = [[x.ravel() if flat else x for x in steps] for steps in column]
    return case.given(data_type.dense_vector_sequence(size), column)


def accumulated(x):
    def step(row):
        before = layer.memory("sum", x.size, boot_layer=first)
        return layer.addto([row, before], activation.Tanh(), name="sum")

    first = layer.first_seq(x)
    return layer.recurrent_group(step, x)


# Each takes two layers of images.
FOLLOWING = {
    "sum_cost": lambda x, y: x,
    "batch_norm": lambda x, y: layer.batch_norm(x, activation.Softmax(), num_channels=1),
    "softmax": lambda x, y: layer.addto([x, y], activation.Softmax()),
    "dot_prod": layer.dot_prod,
    "l2_distance": layer.l2_distance,
    "sum_to_one_norm": lambda x, y: layer.sum_to_one_norm(x),
    "row_l2_norm": lambda x, y: layer.row_l2_norm(x),
    "concat": lambda x, y: layer.concat([x, y], activation.Softmax()),
    "seq_concat": layer.seq_concat,
    "average": lambda x, y: layer.pooling(x, pooling.Avg()),
    "maximum": lambda x, y: layer.pooling(x, pooling.Max()),
    "context": lambda x, y: layer.mixed(input=layer.context_projection(x, 2, -1, False)),
    "memory": lambda x, y: accumulated(x),
    "square_error_cost": layer.square_error_cost,
    "smooth_l1_cost": layer.smooth_l1_cost,
}


def follow(name, size, flat, passes_off):
    case = Case()
    paddle.init(seed=1)
    with paddle.scope():
        x, y = (layer.scale_shift(fed(case, size, (3, 5), flat)) for _ in range(2))
        output = FOLLOWING[name](x, y)
        cost = layer.sum_cost(layer.addto(output, activation.Square()))
    parameters = case.parameters([cost])
    inferred = case.infer([output, cost], parameters, passes_off)
    return inferred, Stepper(case, [cost], parameters, passes_off=passes_off).step()


@PASSES_OFF
@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize("name", FOLLOWING)
def test_images_give_what_rows_of_their_size_give(name, size, passes_off):
    inferred, trained = follow(name, size, False, passes_off)
    expected_outputs, expected = follow(name, 15, True, passes_off)
    assert_same_outputs(inferred, expected_outputs, 1e-5)
    assert trained.cost == pytest.approx(expected.cost, 1e-5)
    for parameter, gradient in expected.gradients.items():
        assert_close(trained.gradients[parameter], gradient, 1e-5, parameter)


def remembered(x):
    """Batch norm makes the loop run step by step."""

    def step(row):
        before = layer.memory("state", 1)
        state = layer.batch_norm(row, name="state", num_channels=1)
        return layer.concat([layer.sum_cost(before), layer.sum_cost(state)])

    return layer.recurrent_group(step, x)


def choice(case):
    return case.ids(2, LENGTHS)


# Each takes the case and two layers of size 1, of which the first holds images.
REFUSING = {
    "addto": lambda case, x, one: layer.addto([one, x, one]),
    "dot_prod": lambda case, x, one: layer.dot_prod(x, one),
    "l2_distance": lambda case, x, one: layer.l2_distance(one, x),
    "dotmul_operator": lambda case, x, one: layer.mixed(input=layer.dotmul_operator(x, one)),
    "dotmul_projection": lambda case, x, one: layer.mixed(input=layer.dotmul_projection(x)),
    "multiplex": lambda case, x, one: layer.multiplex([choice(case), x, one]),
    "seq_concat": lambda case, x, one: layer.seq_concat(one, x),
    "padding": lambda case, x, one: layer.mixed(input=layer.context_projection(x, 1, -1, True)),
    "interpolated": lambda case, x, one: layer.interpolation([x, one], one),
    "interpolation_weight": lambda case, x, one: layer.interpolation([one, one], x),
    "scaling_weight": lambda case, x, one: layer.scaling(one, x),
    "power_weight": lambda case, x, one: layer.power(one, x),
    "cost_weight": lambda case, x, one: layer.square_error_cost(one, one, x),
    "square_error_input": lambda case, x, one: layer.square_error_cost(x, one),
    "square_error_label": lambda case, x, one: layer.square_error_cost(one, x),
    "smooth_l1": lambda case, x, one: layer.smooth_l1_cost(x, one),
    "binary_input": lambda case, x, one: layer.multi_binary_label_cross_entropy_cost(x, one),
    "binary_label": lambda case, x, one: layer.multi_binary_label_cross_entropy_cost(one, x),
    "rank_cost": lambda case, x, one: layer.rank_cost(x, x, one),
    "layer_norm": lambda case, x, one: layer.layer_norm(x),
    "out_prod": lambda case, x, one: layer.out_prod(x, one),
    "recurrent": lambda case, x, one: layer.recurrent(x),
    "memory": lambda case, x, one: remembered(x),
}


def one_pixel(case, pooled, shape):
    """A layer of size 1 that passes on the size of its images: data, or a window over 2 x 2."""
    if pooled:
        shape = [2 * length for length in shape]
        return layer.img_pool(fed(case, 4, shape), 2, num_channels=1, stride=2)
    return fed(case, 1, shape)


def runs_of(name, pooled, shape, passes_off):
    """Functions that infer and train."""
    case = Case()
    x, one = one_pixel(case, pooled, shape), fed(case, 1, [1])
    output = REFUSING[name](case, x, one)
    cost = layer.sum_cost(layer.scale_shift(output))
    parameters = case.parameters([cost])
    return (
        lambda: case.infer([output], parameters, passes_off)[0]["value"].values,
        lambda: Stepper(case, [cost], parameters, passes_off=passes_off).step().cost,
    )


@PASSES_OFF
@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("name", REFUSING)
def test_an_image_is_refused_where_one_number_is_needed(name, pooled, passes_off):
    for run in runs_of(name, pooled, (3, 5), passes_off):
        with pytest.raises(paddle.Error, match=r"needs rows of 1 numbers from .* rows of 15"):
            run()


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("name", REFUSING)
def test_an_image_of_one_pixel_is_a_number(name, pooled):
    for run in runs_of(name, pooled, (1, 1), ""):
        assert np.isfinite(run()).all()


def test_an_evaluator_does_not_compare_an_image_with_one_label():
    case = Case()
    scores = layer.scale_shift(one_pixel(case, True, (3, 5)))
    label = fed(case, 1, [1])
    evaluator.classification_error(scores, label)
    cost = layer.sum_cost(layer.concat([scores, label]))
    with pytest.raises(paddle.Error, match="needs rows of 1 numbers"):
        Stepper(case, [cost], case.parameters([cost])).step()


def test_a_layer_of_fixed_width_is_trained_beside_images():
    """Its gradient comes from a sum whose width varies, and once lost its own known width."""

    def gradients(flat):
        case = Case()
        paddle.init(seed=1)
        with paddle.scope():
            fixed = layer.linear_comb(*(case.values(width, LENGTHS) for width in (3, 18)))
            cost = layer.sum_cost(
                layer.addto([fixed, fed(case, 6, (2, 3), flat)], activation.Tanh())
            )
        return Stepper(case, [cost], case.parameters([cost])).step().gradients

    found = gradients(False)
    for parameter, gradient in gradients(True).items():
        assert_close(found[parameter], gradient, 1e-5, parameter)
