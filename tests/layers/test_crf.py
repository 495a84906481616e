"""The CRF against a sum over every path."""

import itertools

import numpy as np
import pytest

import sampan as paddle
from engine_case import SEQUENCES, Case, Stepper
from sampan import attr, data_type, layer

SHARED = attr.Param(name="chain")


def path_scores(scores, weights):
    paths = np.array(list(itertools.product(range(scores.shape[1]), repeat=len(scores))))
    own = scores[np.arange(len(scores)), paths].sum(axis=1)
    links = weights[2 + paths[:, :-1], paths[:, 1:]].sum(axis=1)
    return paths, own + links + weights[0, paths[:, 0]] + weights[1, paths[:, -1]]


def brute_force(scores, labels, weights):
    """The cost of one sample, and the gradient of the weights."""
    gradient = np.zeros_like(weights)
    if not labels:
        return 0.0, gradient
    paths, totals = path_scores(np.array(scores), weights)
    log_sum = np.logaddexp.reduce(totals)
    right = (paths == labels).all(axis=1)
    for path, share in zip(paths, np.exp(totals - log_sum) - right, strict=True):
        np.add.at(gradient, ([0, 1, *(2 + path[:-1])], [path[0], path[-1], *path[1:]]), share)
    return log_sum - totals[right][0], gradient


def with_weights(case, output, weights):
    parameters = case.parameters(output)
    parameters["chain"] = weights
    return parameters


def decode(case, x, weights, **options):
    path = layer.crf_decoding(x, x.size, param_attr=SHARED, **options)
    ids = case.infer([path], with_weights(case, path, weights))[0]["id"]
    return paddle.Ragged(ids.values, ids.offsets).to_lists()


@pytest.mark.parametrize("transitions", [1, 10, 40, 1000])
@pytest.mark.parametrize("emissions", [1, 40, 1000])
def test_cost_and_gradient_at_any_scale(emissions, transitions):
    case, lengths = Case(emissions + transitions), [5, 0, 1, 4, 2, 5, 5, 0]
    x, labels = case.data(3, lengths, -emissions, emissions), case.ids(3, lengths)
    weights = case.random.uniform(-transitions, transitions, (5, 3))
    cost = layer.crf(x, labels, param_attr=SHARED)
    parameters = with_weights(case, cost, weights)

    costs, gradients = zip(*(brute_force(*sample, weights) for sample in case.samples), strict=True)
    found = case.infer([cost], parameters)[0]["value"].values
    np.testing.assert_allclose(found.ravel(), costs, atol=3e-6 * (emissions + transitions))
    gradient = Stepper(case, [cost], parameters).step().gradients["chain"]
    np.testing.assert_allclose(gradient.ravel(), np.sum(gradients, axis=0).ravel(), atol=3e-4)


def test_a_path_that_starts_too_unlikely_for_scaling_still_wins():
    case = Case()
    x = case.given(data_type.dense_vector_sequence(2), [[[0, -150], [0, 100], [0, 100]]])
    labels = case.given(data_type.integer_value_sequence(2), [[0, 0, 0]])
    cost = layer.crf(x, labels, param_attr=SHARED)
    parameters = with_weights(case, cost, np.array([[0, 0], [0, 0], [0, -1e4], [-1e4, 0]]))
    assert case.infer([cost], parameters)[0]["value"].values.item() == pytest.approx(50)


@pytest.mark.parametrize("switching", [0, -1e4], ids=["scaled", "logarithms"])
def test_a_very_long_sequence(switching):
    """With equal scores, either all paths are equally likely or only the two constant ones."""
    case, steps = Case(), 100_000
    x = case.given(data_type.dense_vector_sequence(2), [np.full((steps, 2), 7.0), [[0, 0]]])
    labels = case.given(data_type.integer_value_sequence(2), [[0] * steps, [1]])
    cost = layer.crf(x, labels, param_attr=SHARED)
    weights = np.array([[0, 0], [0, 0], [0, switching], [switching, 0]])
    result = Stepper(case, [cost], with_weights(case, cost, weights)).step()

    assert result.cost == pytest.approx(np.log(2) * (2 if switching else steps + 1), rel=1e-5)
    shares = [-0.5, 0, 0, 0.5] if switching else [-0.75, 0.25, 0.25, 0.25]
    np.testing.assert_allclose(result.gradients["chain"][4:], np.multiply(shares, steps - 1), 1e-5)
    assert decode(case, x, weights) == [[0] * steps, [0]]


def test_threads_do_not_change_the_result():
    case, lengths = Case(), [0, 300, 0, 1, 700, 2, 0, 40, 0]
    cost = layer.crf(case.values(23, lengths), case.ids(23, lengths))
    parameters, results = case.parameters(cost), []
    for threads in (1, 5):
        paddle.init(threads=threads)
        results.append(Stepper(case, [cost], parameters).step())
    assert results[0].cost == results[1].cost
    for name, gradient in results[0].gradients.items():
        np.testing.assert_allclose(results[1].gradients[name], gradient, atol=1e-4)


@pytest.mark.parametrize("tags", [2, 4, 9])
@pytest.mark.parametrize("restricted", [False, True])
def test_decoding_finds_the_best_permitted_path(tags, restricted):
    case = Case(tags)
    x, weights = case.data(tags, SEQUENCES), case.random.normal(size=(tags + 2, tags))
    allowed = (case.random.random((tags, tags)) < 0.4) | np.eye(tags, dtype=bool)[::-1]
    masked = weights.copy()
    masked[2:][restricted & ~allowed] = -np.inf

    def best(scores):
        paths, totals = path_scores(np.array(scores), masked)
        return paths[totals.argmax()].tolist()

    found = decode(case, x, weights, allowed=allowed if restricted else None)
    assert found == [best(scores) if scores else [] for (scores,) in case.samples]


@pytest.mark.parametrize("ends", ["first", "last", "first last"])
def test_decoding_keeps_to_the_permitted_ends(ends):
    case = Case()
    x, weights = case.data(4, SEQUENCES), case.random.normal(size=(6, 4))
    weights[:2, 0] += 10
    flags = {"first": [False, True, True, False], "last": [False, False, True, True]}
    given = {end: flags[end] for end in ends.split()}
    masked = weights.copy()
    for row, end in enumerate(flags):
        masked[row, ~np.array(given.get(end, [True] * 4))] = -np.inf

    def best(scores):
        paths, totals = path_scores(np.array(scores), masked)
        return paths[totals.argmax()].tolist()

    found = decode(case, x, weights, **given)
    assert found == [best(scores) if scores else [] for (scores,) in case.samples]


def test_ends_that_no_path_joins_and_ends_of_the_wrong_shape():
    case = Case()
    x = case.data(2, [2, 1])
    with pytest.raises(paddle.DataError, match=r"sample 1 has 1 steps.*no permitted path"):
        decode(case, x, np.zeros((4, 2)), first=[1, 0], last=[0, 1])
    with pytest.raises(paddle.ModelError, match=r"last has the shape \(1,\).*list of 2 booleans"):
        layer.crf_decoding(x, 2, last=[1])


def test_a_sequence_with_no_permitted_path():
    case = Case()
    with pytest.raises(paddle.DataError, match=r"sample 2 has 3 steps.*no permitted path.*step 2"):
        decode(case, case.data(2, [1, 2, 3]), np.zeros((4, 2)), allowed=[[0, 1], [0, 0]])


@pytest.mark.parametrize("kind", [layer.crf, layer.crf_decoding])
def test_labels_must_be_as_long_as_their_sample(kind):
    case = Case()
    output = kind(input=case.data(3, [1, 2, 3]), label=case.ids(3, [1, 3, 2]), size=3)
    with pytest.raises(paddle.DataError, match=r"in sample 1 .* has 2 rows and .*data1.* has 3"):
        case.infer([output], case.parameters(output))
