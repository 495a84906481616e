"""Products within a row, norms, slices and look-ahead."""

import pytest

from engine_case import FILLED, NESTED, ROWS, SEQUENCES
from layer_recipes import RECIPES
from sampan import activation, data_type, layer
from sampan.layer import StaticInput, memory, recurrent_group


@pytest.mark.parametrize("shape", [ROWS, NESTED], ids=["0", "2"])
@pytest.mark.parametrize("name", RECIPES)
def test_row_layer(case, name, shape):
    recipe = RECIPES[name]
    case.check(recipe.build(*(case.values(width, shape, recipe.low) for width in recipe.widths)))


@pytest.mark.parametrize("name", RECIPES)
def test_row_layer_in_a_step(case, name):
    recipe = RECIPES[name]
    act = activation.Sigmoid() if recipe.low > 0 else activation.Tanh()

    def step(x):
        before = memory("h", 3)
        y = recipe.build(*(layer.fc([x, before], width, act) for width in recipe.widths))
        return layer.fc(y, 3, name="h")

    case.check(recurrent_group(step, case.values(2, SEQUENCES)))


def test_multiplex(case):
    def step(choice, x):
        return layer.multiplex([choice, x, layer.fc(memory("h", 3), 3), x * 2.0], name="h")

    case.check(
        layer.multiplex([case.ids(3), case.values(2), case.values(2), case.values(2)]),
        recurrent_group(step, [case.ids(3, SEQUENCES), case.values(3, SEQUENCES)]),
    )


def test_factorization_machine_of_sparse_rows(case):
    def step(x):
        return layer.fc([layer.factorization_machine(x, 3), memory("h", 2)], 2, name="h")

    rows = [[(1, 0.5), (3, 1.0), (1, 2.0)], [], [(0, 1.0)], [(3, 2.0), (2, -1.0)], []]
    repeats = case.given(data_type.sparse_float_vector(4), rows)
    case.check(
        layer.factorization_machine(repeats, 2), recurrent_group(step, case.sparse(6, SEQUENCES))
    )


@pytest.mark.parametrize("shape", [SEQUENCES, NESTED], ids=["1", "2"])
@pytest.mark.parametrize("length", [1, 3, 9])
def test_row_conv(case, shape, length):
    case.check(layer.row_conv(case.values(3, shape), length, activation.Tanh()))


def positions(case, rows):
    return case.given(data_type.dense_vector(len(rows[0])), rows)


def test_slices_that_overlap(case):
    starts = positions(case, [[0, 1], [-1, -1], [0, 0], [1, -1], [1, 0]])
    ends = positions(case, [[2, 1], [-1, -1], [0, 0], [3, -1], [1, 1]])
    x = case.values(3, SEQUENCES)
    case.check(
        *(layer.seq_slice(x, *ends) for ends in [(starts, ends), (starts, None), (None, ends)])
    )


def test_slices_at_the_best_scores(case):
    x = case.values(3, NESTED)
    best = layer.kmax_seq_score(case.values(1, NESTED), beam_size=2)
    case.check(layer.seq_slice(x, best, None))


def test_sub_nested_seq(case):
    chosen = positions(case, [[2, 0, 2], [-1, 0, 0], [0, -1, -1], [3, 0, 1], [1, -1, -1]])
    case.check(layer.sub_nested_seq(case.values(3, NESTED), chosen))


def test_sub_seq(case):
    offsets = case.given(data_type.integer_value(5), [1, 0, 1, 0, 1])
    sizes = case.given(data_type.integer_value(5), [2, 0, 0, 3, 1])
    case.check(layer.sub_seq(case.values(3, SEQUENCES), offsets, sizes, activation.Tanh()))


def test_sequence_layers_in_a_step(case):
    def step(x, source, zero, one):
        y = layer.fc([source, layer.expand(layer.fc([x, memory("h", 3)], 2), source)], 3)
        best = layer.kmax_seq_score(layer.fc(y, 1))
        parts = [layer.row_conv(y, 2), layer.sub_seq(y, zero, one), layer.seq_slice(y, best, None)]
        return layer.fc([layer.pooling(part) for part in parts], 3, name="h")

    numbers = [case.given(data_type.integer_value(2), [number] * 5) for number in (0, 1)]
    static = map(StaticInput, [case.values(2, FILLED), *numbers])
    case.check(recurrent_group(step, [case.values(2, SEQUENCES), *static]))
