"""The costs that compare items, lists and the paths of a search."""

import numpy as np
import pytest

import sampan as paddle
from engine_case import Case, Stepper
from sampan import attr, data_type, layer


def values(case, output):
    return case.infer([output], case.parameters(output))[0]["value"].values.ravel()


def scores(case, column, level=1):
    def wrapped(item):
        return [wrapped(part) for part in item] if isinstance(item, list) else [item]

    return case.given(data_type.dense_vector(1, level), wrapped(column))


def test_rank_cost_is_true_at_any_margin(case):
    one = attr.Param("scale", initial_mean=1, initial_std=0)
    left = layer.scale_shift(scores(case, [100], 0), param_attr=one, bias_attr=False)
    cost = layer.rank_cost(left, scores(case, [0], 0), scores(case, [0.25], 0))
    result = Stepper(case, [cost], case.parameters(cost)).step()
    assert result.cost == pytest.approx(75)
    assert result.gradients["scale"].item() == pytest.approx(75)


def test_labels_of_pairs_and_of_two_classes_are_checked(case):
    x, ids = scores(case, [0, 0], 0), case.given(data_type.integer_value(3), [1, 2])
    with pytest.raises(paddle.DataError, match=r"sample 1: the label .* is -1, but must be a prob"):
        values(case, layer.rank_cost(x, x, scores(case, [1, -1], 0)))
    for cost in (layer.rank_cost(x, x, ids), layer.huber_classification_cost(x, ids)):
        with pytest.raises(paddle.DataError, match=r"sample 1: got the id 2.*accepts 0 to 1"):
            values(case, cost)


@pytest.mark.parametrize("limit", [-1, 2, 3])
def test_lambda_cost_against_its_formula(case, limit):
    s, r = case.random.normal(size=6), np.array([1, 2, 0, 2, 1, 1])
    order = np.argsort(-r, kind="stable")
    gains, discounts = 2.0**r - 1, 1 / np.log(np.arange(6) + 2)
    ideal, trained = gains[order[:2]] @ discounts[:2], 6 if limit < 0 else limit
    expected = np.zeros(6)
    for i in range(trained):
        for j in range(i + 1, 6):
            a, b = order[i], order[j]
            change = (gains[a] - gains[b]) * (discounts[i] - (j < trained) * discounts[j])
            expected[[a, b]] += np.array([-1, 1]) * abs(change) / (1 + np.exp(s[a] - s[b])) / ideal

    items = case.given(data_type.integer_value_sequence(6), [[], list(range(6))])
    x = layer.embedding(items, 1, param_attr=attr.Param("scores"))
    cost = layer.lambda_cost(x, scores(case, [[], r.tolist()]), NDCG_num=2, max_sort_size=limit)
    parameters = case.parameters(cost)
    parameters["scores"] = s.reshape(6, 1)
    result = Stepper(case, [cost], parameters).step()
    assert result.cost / 6 == pytest.approx(gains[np.argsort(-s)[:2]] @ discounts[:2] / ideal)
    np.testing.assert_allclose(result.gradients["scores"], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("relevances", "message"),
    [([1], "sample 1 lists 1 items, but NDCG_num"), ([0, 0], "sample 1 has no relevant item")],
)
def test_lists_that_have_no_ndcg(case, relevances, message):
    x = scores(case, [[1, 2], relevances])
    with pytest.raises(paddle.DataError, match=message):
        values(case, layer.lambda_cost(x, x, NDCG_num=2))


def search(case, stages, golds):
    inputs = []
    for index, (column, gold) in enumerate(zip(stages, golds, strict=True)):
        x = scores(case, column, 2 if index else 1)
        best = layer.kmax_seq_score(x, beam_size=2)
        inputs.append(layer.BeamInput(x, best, case.given(data_type.integer_value(9), gold)))
    return layer.cross_entropy_over_beam(inputs)


@pytest.mark.parametrize(
    ("gold", "path_scores"),
    [
        ((0, 0, 0), [1, 3, 2]),
        ((1, 2, 0), [2.125, 3.5, 2.5, 2.25]),
        ((1, 1, 1), [1.25, 5.5, 4.5, 3.25]),
        ((2, 0, 0), [5.5, 4.5, 3.25, 1.25]),
    ],
)
def test_paths_end_where_the_gold_one_leaves_the_beam(case, gold, path_scores):
    """The gold path's score is listed first. A row of the second stage has only one candidate."""
    stages = [[[1, 2, 3], []], [[[0.5], [0.5, 0.25, 0.125]], []], [[[2], [2], [1, -1]], []]]
    cost = search(case, stages, [[position, 0] for position in gold])
    expected = np.logaddexp.reduce(path_scores) - path_scores[0]
    np.testing.assert_allclose(values(case, cost), [expected, 0], rtol=1e-6)


def test_a_search_needs_scores_for_each_candidate(case):
    with pytest.raises(paddle.DataError, match=r"sample 0 has 1 sub-seq.*each of the 2 candidates"):
        values(case, search(case, [[[1, 2]], [[[1]]]], [[0], [0]]))


def test_the_gold_position_must_exist(case):
    with pytest.raises(paddle.DataError, match=r"got the position 2.*from 0 to 1"):
        values(case, search(case, [[[1, 2]]], [[2]]))


@pytest.mark.parametrize("rows", [1, 5, 70])
@pytest.mark.parametrize("corrected", [False, True])
def test_in_batch_softmax_takes_the_other_rows_as_negatives(rows, corrected):
    case, shape = Case(rows), [None] * rows
    queries, items = case.data(7, shape, -9, 9), case.data(7, shape)
    cost = layer.in_batch_softmax_cost(queries, items, case.data(1, shape) if corrected else None)
    columns = [np.array(column) for column in case.columns.values()]
    scores = columns[0] @ columns[1].T - (columns[2].T if corrected else 0)
    found = case.infer([cost], case.parameters(cost))[0]["value"].values.ravel()
    expected = np.logaddexp.reduce(scores, axis=1) - scores.diagonal()
    np.testing.assert_allclose(found, expected, atol=2e-5)


def test_in_batch_softmax_needs_an_item_for_each_query():
    case = Case()
    cost = layer.in_batch_softmax_cost(case.data(2, [1, 2]), case.data(2, [1, 3]))
    with pytest.raises(paddle.DataError, match="sample 1"):
        case.infer([cost], case.parameters(cost))
    with pytest.raises(paddle.ModelError, match="size"):
        layer.in_batch_softmax_cost(case.data(2), case.data(3))
