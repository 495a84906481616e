"""Activations, products, tables, row functions and the plain costs."""

import numpy as np
import pytest

from engine_case import NESTED, ROWS, SEQUENCES, Stepper
from sampan import activation, attr, data_type, layer, pooling

LINEAR = activation.Identity()
every_level = pytest.mark.parametrize("shape", [ROWS, SEQUENCES, NESTED], ids=["0", "1", "2"])


@pytest.mark.parametrize(
    "name",
    [
        "Identity",
        "Sigmoid",
        "Tanh",
        "STanh",
        "Relu",
        "BRelu",
        "SoftRelu",
        "Abs",
        "Square",
        "Exp",
        "SoftSign",
        "Softmax",
    ],
)
def test_activation(case, name):
    act = getattr(activation, name)()
    x = case.values(5, SEQUENCES, -3, 3)
    case.check(layer.addto(x, act), layer.fc(x, 3, act))


@pytest.mark.parametrize("name", ["Log", "Sqrt", "Reciprocal"])
def test_activation_of_positive_numbers(case, name):
    case.check(layer.addto(case.values(5, SEQUENCES, 0.5, 3), getattr(activation, name)()))


def test_bounded_relu_above_its_bound(case):
    case.check(layer.addto(case.values(5, ROWS, 15, 35), activation.BRelu()))


@pytest.mark.parametrize("shape", [SEQUENCES, NESTED], ids=["1", "2"])
def test_sequence_softmax(case, shape):
    case.check(layer.fc(case.values(3, shape), 1, activation.SequenceSoftmax()))


@every_level
@pytest.mark.parametrize(("width", "size"), [(1, 1), (3, 1), (1, 4), (19, 35)])
def test_fc(case, shape, width, size):
    case.check(layer.fc([case.values(width, shape), case.values(2, shape)], size))


def test_a_parameter_used_in_several_ways(case):
    shared = attr.Param(name="shared")
    x, ids, sparse = case.values(4), case.ids(4), case.sparse(4)
    terms = [
        layer.full_matrix_projection(layer.fc(x, 4, param_attr=shared), param_attr=shared),
        layer.trans_full_matrix_projection(x, param_attr=shared),
        layer.table_projection(ids, param_attr=shared),
        layer.full_matrix_projection(sparse, param_attr=shared),
    ]
    case.check(layer.mixed(4, terms, bias_attr=True))


@every_level
def test_projections(case, shape):
    x, y = case.values(3, shape), case.values(7, shape)
    terms = [
        layer.trans_full_matrix_projection(y, 3),
        layer.identity_projection(x),
        layer.identity_projection(y, offset=2, size=3),
        layer.dotmul_projection(x),
        layer.scaling_projection(x),
    ]
    product = layer.dotmul_operator(x, layer.fc(y, 3), scale=0.7)
    case.check(layer.mixed(3, [*terms, product], bias_attr=True), layer.concat([x, y, x]))


@every_level
@pytest.mark.parametrize("binary", [True, False])
def test_sparse_input(case, shape, binary):
    x = case.sparse(9, shape, binary)
    transposed = layer.mixed(3, layer.trans_full_matrix_projection(x))
    case.check(layer.fc([x, x], 4), transposed, layer.mixed(9, layer.dotmul_projection(x)))


@every_level
@pytest.mark.parametrize("sparse_update", [False, True])
def test_two_lookups_in_one_table(case, shape, sparse_update):
    table = attr.Param(name="table", sparse_update=sparse_update)
    case.check(*(layer.embedding(case.ids(6, shape), 3, param_attr=table) for _ in range(2)))


@pytest.mark.parametrize("shape", [SEQUENCES, NESTED], ids=["1", "2"])
@pytest.mark.parametrize("kind", [pooling.Sum, pooling.Avg, pooling.SquareRootN])
def test_bag_of_embeddings(case, shape, kind):
    case.check(layer.pooling(layer.embedding(case.ids(4, shape), 3), kind()))


ROW_FUNCTIONS = {
    "slope_intercept": lambda x, y, w: layer.slope_intercept(x, slope=-1.5, intercept=0.3),
    "scaling": lambda x, y, w: layer.scaling(x, w),
    "power": lambda x, y, w: layer.power(y, w),
    "interpolation": lambda x, y, w: layer.interpolation([x, y], w),
    "repeat_rows": lambda x, y, w: layer.repeat(x, 3),
    "repeat_items": lambda x, y, w: layer.repeat(x, 3, as_row_vector=False),
    "dot_prod": lambda x, y, w: layer.dot_prod(x, y),
    "dot_prod_with_itself": lambda x, y, w: layer.dot_prod(x, x),
    "clip": lambda x, y, w: layer.clip(x, -0.4, 0.5),
    "resize": lambda x, y, w: layer.resize(x, 2),
    "operators": lambda x, y, w: (x - y) * w + 2 * x - (1 - y) + w,
    "dropout": lambda x, y, w: layer.dropout(x, 0.4),
    "gated_unit": lambda x, y, w: layer.gated_unit(x, 3),
}


@every_level
@pytest.mark.parametrize("name", ROW_FUNCTIONS)
def test_row_function(case, shape, name):
    x, y, w = case.values(4, shape), case.values(4, shape, 0.5, 2), case.values(1, shape)
    case.check(ROW_FUNCTIONS[name](x, y, w))


def test_trans(case):
    case.check(layer.trans(case.values(len(ROWS))))


def test_a_chain_longer_than_one_fused_map(case):
    x = y = case.values(3, SEQUENCES)
    for _ in range(15):
        y = layer.addto([x, y], activation.SoftSign(), bias_attr=True)
    case.check(y)


@every_level
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("cost", [layer.classification_cost, layer.cross_entropy_cost])
def test_cross_entropy(case, shape, weighted, cost):
    p = layer.fc(case.values(3, shape), 4, activation.Softmax())
    weight = case.data(1, shape, 0, 2) if weighted else None
    case.check_cost(cost(p, case.ids(4, shape), weight=weight, coeff=0.5), coeff=0.5)


def test_cross_entropy_of_probabilities_that_another_cost_reads(case):
    p = layer.fc(case.values(3), 4, activation.Softmax())
    case.check_cost(layer.cross_entropy_cost(p, case.ids(4)), layer.sum_cost(layer.fc(p, 2)))


def test_cross_entropy_without_softmax(case):
    p = layer.fc(case.values(3), 4, activation.Sigmoid())
    case.check_cost(layer.cross_entropy_cost(p, case.ids(4)))


@every_level
def test_square_error(case, shape):
    x, label, weight = case.values(3, shape), case.data(3, shape), case.data(1, shape, 0, 2)
    case.check_cost(layer.square_error_cost(x, label, weight, coeff=3.0), coeff=3.0)


def test_error_clipping_limits_each_number_of_the_gradient(case):
    x = case.given(data_type.dense_vector(2), [[1.0, 2.0], [3.0, 4.0]])
    label = case.given(data_type.dense_vector(1), [[9.0], [-0.1]])
    clipped = attr.Extra(error_clipping_threshold=0.5)
    y = layer.fc(x, 1, LINEAR, "y", attr.Param(initial_std=0.0), False, clipped)
    cost = layer.square_error_cost(y, label)
    parameters = case.parameters(cost)
    parameters["_y.w0"] = np.zeros((2, 1))
    gradient = Stepper(case, cost, parameters).step().gradients["_y.w0"]
    np.testing.assert_allclose(gradient, [-0.5 * 1 + 0.2 * 3, -0.5 * 2 + 0.2 * 4])


@pytest.mark.parametrize("act", [activation.Softmax, activation.Sigmoid])
@pytest.mark.parametrize("from_logits", [False, True])
def test_costs_of_probabilities_and_of_their_learned_targets(case, act, from_logits):
    p = layer.fc(case.values(3), 4, act())
    p = p if from_logits else 0.9 * p
    targets = layer.fc(case.values(3), 4, activation.Sigmoid())
    case.check_cost(
        layer.cross_entropy_cost(p, case.ids(4), weight=case.values(1)),
        layer.multi_binary_label_cross_entropy_cost(p, targets),
    )


def test_a_function_of_costs(case):
    p = layer.fc(case.values(3), 4, activation.Softmax())
    case.check(
        layer.cross_entropy_cost(p, case.ids(4)) * layer.square_error_cost(p, case.values(4))
    )
