"""Layers along sequences, and the built-in cells."""

import itertools

import pytest

from engine_case import FILLED, NESTED, SEQUENCES
from sampan import activation, attr, layer, networks, pooling

TO_SEQUENCE = layer.AggregateLevel.TO_SEQUENCE
CELL_ACTIVATIONS = [activation.Tanh, activation.Sigmoid, activation.Relu, activation.Identity]
both_levels = pytest.mark.parametrize("shape", [SEQUENCES, NESTED], ids=["1", "2"])
both_ways = pytest.mark.parametrize("reverse", [False, True])

REDUCTIONS = {
    "max": lambda x, **how: layer.pooling(x, pooling.Max(), bias_attr=True, **how),
    "average": lambda x, **how: layer.pooling(x, pooling.Avg(), **how),
    "sum": lambda x, **how: layer.pooling(x, pooling.Sum(), **how),
    "squarerootn": lambda x, **how: layer.pooling(x, pooling.SquareRootN(), **how),
    "first": layer.first_seq,
    "last": layer.last_seq,
}


@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize(
    ("shape", "how"),
    [
        (SEQUENCES, {}),
        ([5, 0, 1, 4, 7], {"stride": 3}),
        (NESTED, {}),
        (NESTED, {"agg_level": TO_SEQUENCE}),
    ],
    ids=["whole", "stride", "nested", "parts"],
)
def test_reduction(case, name, shape, how):
    case.check(REDUCTIONS[name](case.values(3, shape), **how))


@both_levels
def test_expand(case, shape):
    spread = layer.expand(case.values(3), case.data(1, shape), bias_attr=attr.Param())
    case.check(layer.fc(spread, 2), spread)


def test_expand_over_sub_sequences(case):
    x, like = case.values(3, SEQUENCES), case.data(1, NESTED)
    case.check(layer.expand(x, like, expand_level=layer.ExpandLevel.FROM_SEQUENCE))


def test_seq_concat(case):
    a, b = case.values(3, SEQUENCES), case.values(3, [0, 0, 2, 1, 3])
    case.check(layer.seq_concat(a, b), layer.seq_concat(a, a))


@pytest.mark.parametrize("size", [2, 8])
def test_seq_reshape(case, size):
    case.check(layer.seq_reshape(case.values(4, [2, 0, 4]), size))


@both_levels
@pytest.mark.parametrize("padding", [False, True])
@pytest.mark.parametrize(("start", "length"), [(-1, 3), (-5, 2), (1, 3), (0, 1)])
def test_context_projection(case, shape, padding, start, length):
    window = layer.context_projection(case.values(2, shape), length, start, padding)
    case.check(layer.mixed(input=window))


@both_levels
@both_ways
@pytest.mark.parametrize(
    ("cell", "gates"), [(layer.recurrent, 1), (layer.grumemory, 3), (layer.lstmemory, 4)]
)
@pytest.mark.parametrize("bias", [False, True])
def test_cell(case, shape, reverse, cell, gates, bias):
    case.check(cell(case.values(gates * 3, shape), reverse=reverse, bias_attr=bias))


@pytest.mark.parametrize("turn", range(4))
def test_lstm_activations(case, turn):
    act, gate, state = (CELL_ACTIVATIONS[(turn + i) % 4]() for i in range(3))
    case.check(layer.lstmemory(case.values(8, SEQUENCES), act=act, gate_act=gate, state_act=state))


@pytest.mark.parametrize(("act", "gate"), list(itertools.product(CELL_ACTIVATIONS, repeat=2)))
def test_gru_activations(case, act, gate):
    case.check(layer.grumemory(case.values(6, SEQUENCES), act=act(), gate_act=gate()))


@pytest.mark.parametrize("act", [*CELL_ACTIVATIONS, activation.Softmax, activation.Abs])
def test_recurrent_activations(case, act):
    case.check(layer.recurrent(case.values(3, SEQUENCES), act()))


@pytest.mark.parametrize("read", ["h", "c", "both"])
def test_single_lstm_step(case, read):
    h = layer.lstm_step(case.values(12), case.values(3), 3, bias_attr=True)
    c = layer.get_output(h, "state")
    case.check(*{"h": [h], "c": [c], "both": [h, c]}[read])


@pytest.mark.parametrize("step", [layer.gru_step, layer.gru_step_naive])
def test_single_gru_step(case, step):
    case.check(step(case.values(9), case.values(3), size=3))


@pytest.mark.parametrize("shape", [SEQUENCES, FILLED, [1], [1] * 3, [2, 9] * 20])
def test_stacked_classifier(case, shape):
    words = layer.embedding(case.ids(7, shape), 3)
    both = networks.bidirectional_lstm(words, 2, return_seq=True)
    top = networks.simple_gru2(networks.simple_lstm(both, 2), 2)
    classes = layer.fc(layer.last_seq(top), 3, activation.Softmax())
    tags = layer.fc(top, 3, activation.Softmax())
    case.check_cost(
        layer.classification_cost(classes, case.ids(3, [None] * len(shape))),
        layer.cross_entropy_cost(tags, case.ids(3, shape)),
    )


def test_concat_of_identity_projections(case):
    parts = [case.values(2, SEQUENCES), case.values(3, SEQUENCES)]
    case.check(layer.concat([layer.identity_projection(x) for x in parts]))
