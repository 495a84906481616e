"""Row-wise layers against NumPy, and their edge cases."""

import logging

import numpy as np
import pytest

import sampan as paddle
from engine_case import NESTED, Case, Stepper
from layer_recipes import RECIPES
from sampan import data_type, layer


def values(case, output):
    return case.infer([output], case.parameters(output))[0]["value"].values


def rows(case, *numbers):
    return case.given(data_type.dense_vector(len(numbers[0])), list(numbers))


@pytest.mark.parametrize("name", RECIPES)
def test_values(name):
    case, recipe = Case(), RECIPES[name]
    output = recipe.build(*(case.data(width, low=recipe.low) for width in recipe.widths))
    parameters = case.parameters(output)
    for key in parameters:
        parameters[key] = case.random.uniform(-1, 1, parameters.get_shape(key))
    weights = [parameters[key] for key in parameters]
    expected = [np.ravel(recipe.reference(*sample, *weights)) for sample in case.samples]
    found = case.infer([output], parameters)[0]["value"].values
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("name", RECIPES)
def test_a_batch_with_no_rows(name):
    case, recipe = Case(), RECIPES[name]
    cost = layer.sum_cost(recipe.build(*(case.values(width, [0, 0]) for width in recipe.widths)))
    result = Stepper(case, [cost], case.parameters(cost)).step()
    assert result.cost == 0
    assert not any(gradient.any() for gradient in result.gradients.values())


@pytest.mark.parametrize("name", [name for name in RECIPES if len(RECIPES[name].widths) == 2])
def test_lengths_must_agree_in_each_sample(name):
    case, recipe = Case(), RECIPES[name]
    output = recipe.build(*map(case.data, recipe.widths, ([1, 2, 3], [1, 3, 2])))
    with pytest.raises(paddle.DataError, match="in sample 1"):
        values(case, output)


@pytest.mark.parametrize(
    "build",
    [
        layer.cos_sim,
        lambda zero, other: layer.cos_sim(other, zero),
        lambda zero, other: layer.l2_distance(other, other + zero),
        lambda zero, other: layer.row_l2_norm(zero * layer.fc(other, 1)),
    ],
)
def test_a_zero_vector_gives_zero_and_no_gradient(build):
    case = Case()
    cost = layer.sum_cost(build(case.values(3, low=0, high=0), case.values(3)))
    result = Stepper(case, [cost], case.parameters(cost)).step()
    assert result.cost == 0
    assert not any(gradient.any() for gradient in result.gradients.values())


def test_norms_of_huge_and_tiny_rows():
    case = Case()
    found = values(case, layer.row_l2_norm(rows(case, [3e30, 4e30], [3e-30, 4e-30])))
    np.testing.assert_allclose(found, [[0.6, 0.8]] * 2, rtol=1e-6)


def test_a_sum_to_normalise_must_be_positive():
    case = Case()
    with pytest.raises(paddle.DataError, match=r"sample 1: the sum .* is -1, but must be above 0"):
        values(case, layer.sum_to_one_norm(rows(case, [1, 1], [1, -2])))


def test_multiplex_refuses_a_choice_that_it_lacks():
    case = Case()
    choice = case.given(data_type.integer_value(3), [0, 1, 2, 0, 0])
    with pytest.raises(paddle.DataError, match=r"sample 2: got the id 2.*accepts 0 to 1"):
        values(case, layer.multiplex([choice, case.data(2), case.data(2)]))


def test_repeats_in_a_sparse_row_add_up_in_a_factorization_machine():
    case = Case()
    sparse = case.given(data_type.sparse_float_vector(3), [[(2, 1.0), (0, 3.0), (2, 0.5)]])
    shared = paddle.attr.Param(name="factors")
    both = [
        layer.factorization_machine(x, 4, param_attr=shared)
        for x in (sparse, rows(case, [3, 0, 1.5]))
    ]
    ((first, second),) = values(case, layer.concat(both))
    assert first == pytest.approx(second, rel=1e-5)


def test_row_conv_stops_at_the_end_of_each_sample():
    case = Case()
    output = layer.row_conv(case.data(2, NESTED), 3, name="ahead")
    parameters = case.parameters(output)
    expected = []
    for (parts,) in case.samples:
        x = np.reshape([row for part in parts for row in part], (-1, 2))
        x = np.vstack([x, np.zeros((2, 2))])
        expected += [(x[t : t + 3] * parameters["_ahead.w0"]).sum(0) for t in range(len(x) - 2)]
    found = case.infer([output], parameters)[0]["value"].values
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_printer_runs_when_all_its_inputs_do(caplog):
    case = Case()
    x = rows(case, [1, 2.5])
    doubled, unused = x * 2.0, x * 3.0
    layer.printer([x, doubled], "x:%s; doubled:%s.")
    layer.printer([x, unused])
    with caplog.at_level(logging.INFO):
        values(case, doubled)
    assert caplog.messages == ["x:\n1 2.5; doubled:\n2 5."]


def test_a_printer_in_a_step_logs_each_step(caplog):
    def step(x):
        layer.printer(x, "%s")
        return layer.embedding(x, 2)

    case = Case()
    ids = case.given(data_type.integer_value_sequence(9), [[1, 2], [3]])
    with caplog.at_level(logging.INFO):
        values(case, layer.recurrent_group(step, ids))
    assert caplog.messages == ["\nids: 1 3", "\nids: 2"]
