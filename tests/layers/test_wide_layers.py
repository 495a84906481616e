"""selective_fc, hsigmoid, nce and sparse factorization: work and updates follow the rows used."""

import numpy as np
import pytest

import sampan as paddle
from engine_case import Stepper
from sampan import activation, attr, data_type, layer

TABLE = attr.Param(name="table")


def values(case, output, parameters=None):
    parameters = case.parameters(output) if parameters is None else parameters
    return case.infer([output], parameters)[0]["value"].values


@pytest.mark.parametrize("spread", [False, True])
def test_selected_columns(case, spread):
    x, columns = case.data(19, [None] * 3), [[4, 1], [0, 5], [3, 2]]
    select = case.given(data_type.sparse_binary_vector(6), columns)
    output = layer.selective_fc(x, 6, select, activation.Softmax(), "y", pass_generation=spread)
    parameters = case.parameters(output)
    scores = np.array(case.columns[x.name]) @ parameters["_y.w0"].T + parameters["_y.wbias"]
    expected = np.exp(np.take_along_axis(scores, np.array(columns), 1))
    expected /= expected.sum(axis=1, keepdims=True)
    if spread:
        expected, compact = np.zeros((3, 6)), expected
        np.put_along_axis(expected, np.array(columns), compact, 1)
    np.testing.assert_allclose(values(case, output, parameters), expected, atol=1e-6)


def test_every_row_selects_equally_many_columns(case):
    select = case.given(data_type.sparse_binary_vector(6), [[4, 1], [0]])
    with pytest.raises(paddle.DataError, match="sample 0 selects 2 and sample 1 selects 1"):
        values(case, layer.selective_fc(case.data(3, [None] * 2), 6, select))


def test_a_selection_or_nce_label_cannot_be_dense(case):
    with pytest.raises(paddle.ModelError, match=r"select must be .*sparse_binary_vector\(6\)"):
        values(case, layer.selective_fc(case.data(3), 6, case.data(6)))
    with pytest.raises(paddle.ModelError, match="must be ids or sparse"):
        values(case, layer.nce(case.data(3), case.data(6)))


@pytest.mark.parametrize("classes", [8, 11])
def test_hsigmoid_is_a_distribution(case, classes):
    x = case.given(data_type.dense_vector(3), [[0.5, -1, 2]] * classes)
    labels = case.given(data_type.integer_value(classes), list(range(classes)))
    likelihoods = np.exp(-values(case, layer.hsigmoid(x, labels)))
    assert likelihoods.sum() == pytest.approx(1, rel=1e-5)


@pytest.mark.parametrize("kind", [layer.hsigmoid, layer.nce])
def test_labels_are_checked(case, kind):
    labels = case.given(data_type.integer_value_sequence(9), [[0], [1, 5]])
    with pytest.raises(paddle.DataError, match=r"data0.*sample 1: got the id 5.*0 to 4"):
        values(case, kind(case.data(3, [1, 2]), labels, 5))
    with pytest.raises(paddle.DataError, match=r"in sample 0 .* has 2 rows and .*data0.* has 1"):
        values(case, kind(case.data(3, [2, 1]), labels, 9))


@pytest.mark.parametrize("noise", [None, [0.1, 0.0, 0.6, 0.3, 0.0]])
def test_nce_draws_from_its_noise(case, noise):
    """With no true class and equal scores, a bias's gradient counts the draws of its class."""
    samples, draws = 2000, 10
    x = case.given(data_type.dense_vector(1), [[0]] * samples)
    labels = case.given(data_type.sparse_binary_vector(5), [[]] * samples)
    cost = layer.nce(x, labels, num_neg_samples=draws, neg_distribution=noise, name="y")
    gradient = Stepper(case, [cost], paddle.parameters.create(cost)).step().gradients["_y.wbias"]
    shares = np.array(noise or [0.2] * 5)
    seen = gradient * (0.5 + draws * shares) / 0.25 / (samples * draws)
    np.testing.assert_allclose(seen, shares, rtol=0.08)


def test_nce_with_several_true_classes(case):
    x = case.given(data_type.dense_vector(1), [[0]])
    labels = case.given(data_type.sparse_binary_vector(4), [[0, 3]])
    cost = layer.nce(x, labels, num_neg_samples=6)
    expected = -2 * np.log(0.5 / 2) - 6 * np.log(1.5 / 2)
    assert values(case, cost, paddle.parameters.create(cost)).item() == pytest.approx(expected)


def sparse_costs(case, shape, table):
    """For each layer, its cost and the rows of the table that it uses."""

    def listed(items, kind=data_type.sparse_binary_vector):
        return case.given(kind(8, 1), [[items] * length for length in shape])

    x, only_two = case.data(3, shape), np.eye(8)[2]
    label = listed(5, data_type.integer_value)
    return {
        "hsigmoid": (layer.hsigmoid(x, label, param_attr=table), [0, 2, 5]),
        "nce": (layer.nce(x, label, param_attr=table, neg_distribution=only_two), [2, 5]),
        "selective_fc": (
            layer.sum_cost(layer.selective_fc(x, 8, listed([6, 1]), param_attr=table)),
            [1, 6],
        ),
        "factorization_machine": (
            layer.sum_cost(layer.factorization_machine(listed([7, 3]), 3, param_attr=table)),
            [3, 7],
        ),
    }


@pytest.mark.parametrize("name", ["hsigmoid", "nce", "selective_fc", "factorization_machine"])
def test_a_sparse_update_moves_only_the_rows_used(case, name):
    cost, rows = sparse_costs(case, [2, 0, 1], attr.Param("table", sparse_update=True))[name]
    parameters = case.parameters(cost)
    before = parameters["table"].copy()
    optimizer = paddle.optimizer.AdamW(learning_rate=0.1, weight_decay=0.5)
    trainer, moved = paddle.trainer.SGD(cost, parameters, optimizer), []

    def on_event(event):
        if isinstance(event, paddle.event.EndIteration):
            moved.extend(np.flatnonzero((parameters["table"] != before).any(axis=1)))

    trainer.train(lambda: [case.samples], event_handler=on_event, feeding=case.feeding)
    assert moved == rows


@pytest.mark.parametrize("name", ["hsigmoid", "nce", "selective_fc", "factorization_machine"])
def test_a_batch_with_no_rows(case, name):
    cost, _ = sparse_costs(case, [0, 0], TABLE)[name]
    result = Stepper(case, [cost], case.parameters(cost)).step()
    assert result.cost == 0
    assert not result.gradients["table"].any()
