"""Training lowers what is given as the cost, and reports its true value. NumPy is the reference."""

import numpy as np
import pytest

import sampan as paddle
from engine_case import SEQUENCES, Case, Stepper
from sampan import DataError, activation, attr, data_type, layer

LOGITS = np.array([[0.3, -1.2, 2.0], [150.0, -90.0, 0.0], [-300.0, 5.0, 300.0], [1.0, 1.0, 1.0]])
LABELS = np.array([2, 1, 0, 1])
ONE_HOT = np.eye(3)[LABELS]


def learned(case, rows, act=None):
    """A layer that gives `rows`, with a parameter whose gradient is that of each of them."""
    identity = case.given(data_type.dense_vector(len(rows)), list(np.eye(len(rows))))
    return layer.fc(
        identity, rows.shape[1], act or activation.Linear(), "rows", attr.Param("rows"), False
    )


def step(case, cost, rows, passes_off=""):
    parameters = case.parameters(cost)
    parameters["rows"] = rows
    result = Stepper(case, [cost], parameters, passes_off=passes_off).step()
    return result.cost, result.gradients["rows"].reshape(rows.shape)


def log_softmax(x):
    return x - np.logaddexp.reduce(x, axis=1, keepdims=True)


def numeric_gradients(function, x):
    """Central differences in double precision."""
    nudges = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([(function(x + d) - function(x - d)) / 2e-6 for d in nudges], x.shape)


def assert_lowers(case, cost, rows, function, passes_off=""):
    value, gradient = step(case, cost, rows, passes_off)
    assert value == pytest.approx(function(rows), rel=1e-5)
    np.testing.assert_allclose(gradient, numeric_gradients(function, rows), atol=2e-5, rtol=1e-4)


def cross_entropies(x):
    return -(log_softmax(x) * ONE_HOT[: len(x)]).sum(axis=1)


def focal(cost):
    missed = 1 - paddle.op.exp(-cost)
    return paddle.op.square(missed) * cost


@pytest.mark.parametrize(
    ("of_layer", "of_array"),
    [
        (lambda c: 3 * c, lambda c: 3 * c),
        (lambda c: -c, np.negative),
        (lambda c: c + c - 1, lambda c: 2 * c - 1),
        (paddle.op.log, np.log),
        (focal, lambda c: (1 - np.exp(-c)) ** 2 * c),
        (lambda c: layer.sum_cost(c * c), np.square),
    ],
)
def test_a_function_of_a_cost_is_trained_by_the_chain_rule(of_layer, of_array):
    case, rows = Case(), np.sin(LOGITS)
    labels = case.given(data_type.integer_value(3), LABELS)
    cost = layer.cross_entropy_cost(learned(case, rows, activation.Softmax()), labels)
    assert_lowers(case, of_layer(cost), rows, lambda x: of_array(cross_entropies(x)).sum())


def test_any_layer_can_be_the_cost():
    case, rows = Case(), np.sin(LOGITS)
    assert_lowers(case, learned(case, rows, activation.Tanh()), rows, lambda x: np.tanh(x).sum())


def test_a_cost_that_a_group_gives_is_scaled_too():
    def gradient(factor):
        case = Case()
        x = case.values(2, SEQUENCES)
        cost = factor * layer.recurrent_group(lambda row: layer.sum_cost(row * 2), x)
        (found,) = Stepper(case, [cost], case.parameters(cost)).step().gradients.values()
        return found, np.concatenate([rows for rows in case.columns["data0"] if rows]).sum(axis=0)

    found, inputs = gradient(-3)
    np.testing.assert_allclose(found.ravel(), -6 * inputs, rtol=1e-5)


def test_a_learned_label_and_weight_get_their_gradients():
    case, rows = Case(), np.sin(LOGITS)
    all_three = learned(case, rows)
    x, label, weight = (
        layer.mixed(input=layer.identity_projection(all_three, column, 1)) for column in range(3)
    )
    cost = layer.square_error_cost(x, label, weight)
    assert_lowers(case, cost, rows, lambda r: ((r[:, 0] - r[:, 1]) ** 2 * r[:, 2]).sum())


@pytest.mark.parametrize("make", [layer.square_error_cost, layer.rank_cost])
def test_coeff_scales_only_the_gradient(make):
    def run(coeff):
        case, rows = Case(), np.sin(LOGITS[:, :1])
        others = [case.data(1, [None] * 4, 0, 1) for _ in range(1 + (make is layer.rank_cost))]
        with paddle.scope():
            return step(case, make(learned(case, rows), *others, coeff=coeff), rows)

    (value, gradient), (same_value, scaled) = run(1), run(0.25)
    assert same_value == value
    assert gradient.all()
    np.testing.assert_allclose(scaled, gradient / 4, rtol=1e-6)


@pytest.mark.parametrize("passes_off", ["", "all"])
@pytest.mark.parametrize("make", [layer.classification_cost, layer.cross_entropy_cost])
def test_cross_entropy_has_no_upper_limit(make, passes_off):
    case = Case()
    scores = learned(case, LOGITS, activation.Softmax())
    cost = make(scores, case.given(data_type.integer_value(3), LABELS))
    assert_lowers(case, cost, LOGITS, lambda x: cross_entropies(x).sum(), passes_off)


def test_cross_entropy_of_a_sigmoid_has_no_upper_limit():
    case = Case()
    scores = learned(case, LOGITS, activation.Sigmoid())
    cost = layer.cross_entropy_cost(scores, case.given(data_type.integer_value(3), LABELS))
    assert_lowers(case, cost, LOGITS, lambda x: (np.logaddexp(0, -x) * ONE_HOT).sum())


def log_sigmoids(x):
    return -np.logaddexp(0, -x), -np.logaddexp(0, x)


def log_softmax_and_rest(x):
    others = np.where(np.eye(3, dtype=bool), -np.inf, log_softmax(x)[:, None, :])
    return log_softmax(x), np.logaddexp.reduce(others, axis=2)


@pytest.mark.parametrize(
    ("act", "logs"),
    [(activation.Sigmoid, log_sigmoids), (activation.Softmax, log_softmax_and_rest)],
)
@pytest.mark.parametrize("targets", [ONE_HOT, np.abs(np.cos(LOGITS))])
def test_binary_cross_entropy_takes_soft_targets_and_has_no_upper_limit(act, logs, targets):
    def expected(x):
        yes, no = logs(x)
        return -(targets * yes + (1 - targets) * no).sum()

    case = Case()
    label = case.given(data_type.dense_vector(3), list(targets))
    cost = layer.multi_binary_label_cross_entropy_cost(learned(case, LOGITS, act()), label)
    assert_lowers(case, cost, LOGITS, expected)


def test_binary_cross_entropy_of_certain_and_right_probabilities_is_zero():
    case = Case()
    label = case.given(data_type.dense_vector(3), list(ONE_HOT))
    cost = layer.multi_binary_label_cross_entropy_cost(learned(case, ONE_HOT), label)
    value, gradient = step(case, cost, ONE_HOT)
    assert value == 0
    np.testing.assert_allclose(gradient, 1 - 2 * ONE_HOT)


def test_the_cost_is_true_through_the_last_step_of_a_group():
    case = Case()
    x = case.given(data_type.dense_vector_sequence(3), [[row / 2, row] for row in LOGITS])
    steps = layer.recurrent_group(lambda row: layer.addto(row, activation.Softmax()), x)
    labels = case.given(data_type.integer_value(3), LABELS)
    cost = layer.cross_entropy_cost(layer.last_seq(steps), labels)
    found = case.infer(cost, case.parameters(cost))[0]["value"].values
    np.testing.assert_allclose(found.ravel(), cross_entropies(LOGITS), rtol=1e-5)


def test_ctc_of_a_softmax_has_no_upper_limit():
    case = Case()
    frames = case.given(data_type.dense_vector_sequence(3), [[row] for row in LOGITS[:3]])
    labels = case.given(data_type.integer_value_sequence(2), [[1], [1], [0]])
    cost = layer.ctc(layer.addto(frames, activation.Softmax()), labels)
    found = case.infer(cost, case.parameters(cost))[0]["value"].values
    np.testing.assert_allclose(found.ravel(), -log_softmax(LOGITS)[[0, 1, 2], [1, 1, 0]], 1e-5)


def test_hsigmoid_has_no_upper_limit():
    case = Case()
    x = case.given(data_type.dense_vector(1), [[200.0], [200.0]])
    labels = case.given(data_type.integer_value(4), [0, 3])
    cost = layer.hsigmoid(x, labels, bias_attr=False, param_attr=attr.Param("w"))
    parameters = case.parameters(cost)
    parameters["w"] = np.ones((3, 1))
    assert case.infer(cost, parameters)[0]["value"].values.ravel().tolist() == [400, 0]


@pytest.mark.parametrize("wrong", [-0.1, 1.5])
@pytest.mark.parametrize(
    ("make", "cure"),
    [
        (layer.cross_entropy_cost, "Softmax"),
        (layer.multi_binary_label_cross_entropy_cost, "Sigmoid"),
    ],
)
def test_a_cost_of_probabilities_refuses_other_numbers(make, cure, wrong):
    case, rows = Case(), np.array([[0.2, 0.8], [0.5, wrong]])
    cost = make(learned(case, rows), case.given(data_type.integer_value(2), [0, 0]))
    with pytest.raises(DataError, match=f"sample 1: .*'rows'.* is {wrong}.*activation {cure}"):
        step(case, cost, rows)


def test_a_soft_target_must_be_a_probability():
    case, rows = Case(), LOGITS[:1]
    label = case.given(data_type.dense_vector(3), [[0, 1, -1]])
    scores = learned(case, rows, activation.Sigmoid())
    with pytest.raises(DataError, match=r"label.* is -1"):
        step(case, layer.multi_binary_label_cross_entropy_cost(scores, label), rows)


def test_the_self_normalising_cost_takes_any_positive_scores():
    def expected(x):
        log_sums = np.log(x.sum(axis=1))
        return (log_sums - np.log((x * ONE_HOT).sum(axis=1)) + 0.1 * log_sums**2).sum()

    case, rows = Case(), np.exp(2 * np.sin(LOGITS))
    labels = case.given(data_type.integer_value(3), LABELS)
    cost = layer.cross_entropy_with_selfnorm_cost(learned(case, rows), labels)
    assert_lowers(case, cost, rows, expected)
    with pytest.raises(DataError, match="positive"):
        step(case, cost, -rows)
