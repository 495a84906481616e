"""Layers that find positions in sequences, and cut there."""

import numpy as np
import pytest

import sampan as paddle
from sampan import data_type, layer


def result(case, output, field="id"):
    return case.infer([output], case.parameters(output))[0][field]


def lists(case, output):
    ids = result(case, output)
    return paddle.Ragged(ids.values, ids.offsets).to_lists()


def words(case, column, level=1):
    return case.given(data_type.integer_value(10, level), column)


def positions(case, column, level=0):
    return case.given(data_type.dense_vector(2, level), column)


def test_best_positions_with_ties_and_short_sequences(case):
    parts = [[[[1], [3], [3], [2]], []], [], [[[-1e38], [-np.inf]]]]
    best = layer.kmax_seq_score(case.given(data_type.dense_vector(1, 2), parts), beam_size=3)
    assert result(case, best, "value").values.tolist() == [[1, 2, 3], [-1, -1, -1], [0, 1, -1]]


def test_slices_of_a_sequence_become_samples(case):
    x = words(case, [[1, 2, 3], [], [4]])
    sliced = layer.seq_slice(x, positions(case, [[1, 0], [-1, 5], [0, -1]]), None)
    assert lists(case, sliced) == [[2, 3], [1, 2, 3], [4]]


def test_slices_of_a_nested_sequence_stay_in_their_sample(case):
    x = words(case, [[[1, 2, 3], []], [], [[4]]], 2)
    ends = positions(case, [[[1, 0], [-1, -1]], [], [[0, -1]]], 1)
    assert lists(case, layer.seq_slice(x, None, ends)) == [[[1, 2], [1]], [], [[4]]]


def test_sub_sequences_may_be_empty_or_repeated(case):
    x = words(case, [[[1, 2], [], [3]], [], [[4]]], 2)
    kept = layer.sub_nested_seq(x, positions(case, [[1, 0], [-1, -1], [0, 0]]))
    assert lists(case, kept) == [[[], [1, 2]], [], [[4], [4]]]


def test_sub_seq_may_be_empty(case):
    x = words(case, [[1, 2, 3], [], [4]])
    cut = layer.sub_seq(x, words(case, [1, 0, 1], 0), words(case, [2, 0, 0], 0))
    assert lists(case, cut) == [[2, 3], [], []]


@pytest.mark.parametrize(
    ("start", "end", "message"),
    [
        (3, 3, r"the start 3.*from 0 to 2"),
        (-2, 1, r"the start -2"),
        (0.5, 1, r"the start 0.5.*whole numbers"),
        (np.nan, 1, r"the start -?nan"),
        (2, 1, r"the end 1.*from 2 to 2"),
        (0, 1e30, r"the end 1e\+30"),
    ],
)
def test_a_slice_must_lie_in_its_sequence(case, start, end, message):
    x = words(case, [[1], [1, 2, 3]])
    bounds = [positions(case, [[0, -1], [bound, -1]]) for bound in (start, end)]
    with pytest.raises(paddle.DataError, match=f"sample 1: got {message}"):
        result(case, layer.seq_slice(x, *bounds))


def test_each_sample_needs_bounds_for_its_own_sub_sequences(case):
    x = words(case, [[[1], [2]], [[3]]], 2)
    ends = positions(case, [[[0, 0]], [[0, 0], [0, 0]]], 1)
    with pytest.raises(paddle.DataError, match="sample 0 has 1 rows for 2 sub-sequences"):
        result(case, layer.seq_slice(x, None, ends))


def test_an_empty_sample_has_no_sub_sequence_to_keep(case):
    kept = layer.sub_nested_seq(words(case, [[]], 2), positions(case, [[0, -1]]))
    with pytest.raises(paddle.DataError, match=r"got the sub-sequence 0.*empty"):
        result(case, kept)


@pytest.mark.parametrize(
    ("sizes", "message"),
    [([[1], [3]], r"sample 1: got the size 3.*0 to 2"), ([[], [1, 1]], "sample 0: got 0 rows")],
)
def test_bad_sizes_of_sub_seq(case, sizes, message):
    cut = layer.sub_seq(words(case, [[1], [1, 2, 3]]), words(case, [0, 1], 0), words(case, sizes))
    with pytest.raises(paddle.DataError, match=message):
        result(case, cut)
