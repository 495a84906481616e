"""The robust, ranking, structured and many-class costs."""

import numpy as np
import pytest

from engine_case import FILLED, NESTED, ROWS, SEQUENCES
from sampan import activation, attr, data_type, layer
from sampan.layer import StaticInput, memory, recurrent_group


def linear(x, size):
    return layer.fc(x, size, activation.Linear(), param_attr=attr.Param(initial_std=2))


def sigmoid(x, size):
    return layer.fc(x, size, activation.Sigmoid())


def selection(case, shape):
    def row(_=None):
        return case.random.choice(6, 3, replace=False).tolist()

    column = [row() if size is None else [row() for _ in range(size)] for size in shape]
    return case.given(data_type.sparse_binary_vector(6, int(shape[0] is not None)), column)


def selective(x, select):
    return layer.sum_cost(layer.selective_fc([x, layer.fc(x, 2)], 6, select))


# How to make the label, and then the cost of x against it.
COSTS = {
    "selfnorm": (
        lambda case, shape: case.ids(4, shape),
        lambda x, y: layer.cross_entropy_with_selfnorm_cost(sigmoid(x, 4), y),
    ),
    **{
        f"multi_binary_{kind}": (
            label,
            lambda x, y: layer.multi_binary_label_cross_entropy_cost(sigmoid(x, 4), y),
        )
        for kind, label in {
            "ids": lambda case, shape: case.ids(4, shape),
            "dense": lambda case, shape: case.data(4, shape, 0, 1),
            "sparse": lambda case, shape: case.sparse(4, shape, binary=True),
        }.items()
    },
    "rank_ids": (
        lambda case, shape: case.ids(2, shape),
        lambda x, y: layer.rank_cost(linear(x, 1), linear(x, 1), y),
    ),
    "rank_dense": (
        lambda case, shape: case.data(1, shape, 0, 1),
        lambda x, y: layer.rank_cost(linear(x, 1), linear(x, 1), y, weight=y),
    ),
    "huber_classification": (
        lambda case, shape: case.ids(2, shape),
        lambda x, y: layer.huber_classification_cost(linear(x, 1), y),
    ),
    "huber_regression": (
        lambda case, shape: case.data(4, shape),
        lambda x, y: layer.huber_regression_cost(linear(x, 4), y, delta=0.7),
    ),
    "smooth_l1": (
        lambda case, shape: case.data(4, shape),
        lambda x, y: layer.smooth_l1_cost(linear(x, 4), y),
    ),
    "hsigmoid": (
        lambda case, shape: case.ids(11, shape),
        lambda x, y: layer.hsigmoid([x, layer.fc(x, 19)], y),
    ),
    "nce": (lambda case, shape: case.ids(7, shape), lambda x, y: layer.nce([x, layer.fc(x, 2)], y)),
    "nce_sparse": (
        lambda case, shape: case.sparse(4, shape, binary=True),
        lambda x, y: layer.nce(
            x, y, neg_distribution=[0.5, 0, 0.2, 0.3], bias_attr=False, act=activation.Exp()
        ),
    ),
    "selective_fc": (selection, selective),
    "in_batch_softmax": (
        lambda case, shape: case.values(3, shape),
        layer.in_batch_softmax_cost,
    ),
    "in_batch_softmax_with_log_q": (
        lambda case, shape: case.values(1, shape),
        lambda x, y: layer.in_batch_softmax_cost(linear(x, 2), layer.fc(x, 2), y, weight=y),
    ),
}


@pytest.mark.parametrize("shape", [ROWS, SEQUENCES], ids=["0", "1"])
@pytest.mark.parametrize("name", COSTS)
def test_cost(case, name, shape):
    label, cost = COSTS[name]
    case.check_cost(cost(case.values(3, shape), label(case, shape)))


@pytest.mark.parametrize("name", COSTS)
def test_cost_in_a_step(case, name):
    label, cost = COSTS[name]

    def step(x, y):
        return cost(layer.fc([x, memory("h", 3)], 3, name="h"), y)

    case.check_cost(recurrent_group(step, [case.values(2, SEQUENCES), label(case, SEQUENCES)]))


def test_a_memory_that_passes_through_selective_fc(case):
    def step(x, select):
        chosen = layer.selective_fc([x, memory("h", 1)], 6, select)
        return layer.l2_distance(chosen, chosen * 0.5, name="h")

    case.check(recurrent_group(step, [case.values(2, SEQUENCES), selection(case, SEQUENCES)]))


@pytest.mark.parametrize("shape", [SEQUENCES, NESTED], ids=["1", "2"])
@pytest.mark.parametrize("tags", [2, 5, 23])
def test_crf(case, shape, tags):
    x, labels = case.values(tags, shape, -3, 3), case.ids(tags, shape)
    case.check_cost(layer.crf(x, labels, weight=case.data(1), coeff=0.5), coeff=0.5)


def test_crf_in_logarithms(case):
    weights = case.random.normal(size=(5, 3))
    weights[2:, 1] -= 200
    cost = layer.crf(case.values(3, SEQUENCES), case.ids(3, SEQUENCES), name="chain")
    case.check_cost(cost, values={"_chain.w0": weights})


def test_crf_with_one_side_fixed(case):
    labels, fixed = case.ids(3, SEQUENCES), attr.Param(is_static=True)
    case.check_cost(
        layer.crf(case.data(3, SEQUENCES), labels),
        layer.crf(case.values(3, SEQUENCES), labels, param_attr=fixed),
    )


def test_crf_in_a_step(case):
    def step(x, labels):
        scores = layer.fc([x, layer.expand(memory("h", 3), x)], 3)
        layer.pooling(scores, name="h")
        return layer.crf(scores, labels)

    case.check_cost(recurrent_group(step, [case.values(2, NESTED), case.ids(3, NESTED)]))


def test_cross_entropy_over_beam(case):
    first = case.values(1, FILLED)
    second = case.values(1, [[3] * min(length, 2) for length in FILLED])
    golds = [[1, 0, 3, 0, 2], [0, 2, 1, 1, 0]]
    stages = [
        layer.BeamInput(
            scores,
            layer.kmax_seq_score(scores, beam_size=2),
            case.given(data_type.integer_value(4), gold),
        )
        for scores, gold in zip([first, second], golds, strict=True)
    ]
    case.check_cost(layer.cross_entropy_over_beam(stages))


def test_cross_entropy_over_beam_in_a_step(case):
    def step(x, source, gold):
        h = layer.fc([x, memory("h", 3)], 3, name="h")
        scores = layer.fc([source, layer.expand(h, source)], 1)
        best = layer.kmax_seq_score(scores, beam_size=2)
        return layer.cross_entropy_over_beam(layer.BeamInput(scores, best, gold))

    gold = case.given(data_type.integer_value(4), (np.array(FILLED) - 1).tolist())
    static = map(StaticInput, [case.values(2, FILLED), gold])
    case.check_cost(recurrent_group(step, [case.values(2, SEQUENCES), *static]))
