import pickle

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sampan
from sampan import Ragged

QUICK = settings(max_examples=40)
ROWS = st.lists(st.floats(-4, 4), min_size=2, max_size=2)


def lists_of(items, depth):
    return st.lists(lists_of(items, depth - 1), max_size=4) if depth else items


NESTED_LISTS = st.one_of(
    lists_of(item, depth) for item in (st.integers(-9, 9), ROWS) for depth in (2, 3)
)


def as_lists(sample):
    return sample.to_lists() if isinstance(sample, Ragged) else sample.tolist()


@QUICK
@given(NESTED_LISTS)
def test_lists_survive_every_round_trip(lists):
    ragged = Ragged.from_lists(lists)
    assert ragged.to_lists() == lists
    assert len(ragged) == len(lists)
    assert ragged.lengths.tolist() == [len(item) for item in lists]
    assert [as_lists(sample) for sample in ragged] == lists
    assert ragged.to_arrow().to_pylist() == lists
    assert Ragged.from_arrow(ragged.to_arrow()).values.shape == ragged.values.shape
    assert Ragged.from_arrow(ragged.to_arrow()[1:]).to_lists() == lists[1:]
    assert pickle.loads(pickle.dumps(ragged)).to_lists() == lists


@QUICK
@given(NESTED_LISTS.filter(len), st.data())
def test_indexing_agrees_with_lists(lists, data):
    ragged, count = Ragged.from_lists(lists), len(lists)
    part = data.draw(st.slices(count))
    assert ragged[part].to_lists() == lists[part]
    positions = data.draw(st.lists(st.integers(-count, count - 1), max_size=5))
    assert ragged[positions].to_lists() == [lists[i] for i in positions]
    assert [as_lists(ragged[i]) for i in positions] == [lists[i] for i in positions]
    assert ragged[ragged.lengths > 1].to_lists() == [item for item in lists if len(item) > 1]
    with pytest.raises(IndexError):
        ragged[count]


def test_each_level_of_offsets_indexes_the_next():
    ragged = Ragged(np.arange(5), ([0, 2, 2, 3], [0, 1, 4, 5]))
    assert ragged.to_lists() == [[[0], [1, 2, 3]], [], [[4]]]
    assert "offsets=" in repr(ragged)


def test_values_are_shared_and_offsets_cannot_change():
    values, starts = np.arange(3), np.array([0, 1, 3])
    ragged = Ragged(values, (starts,))
    starts[1] = 99
    assert np.shares_memory(ragged[1], values)
    assert ragged.lengths.tolist() == [1, 2]
    with pytest.raises(ValueError, match="read-only"):
        ragged.offsets[0][1] = 99


def test_equal_lists_of_reals_are_rows_and_those_of_integers_are_sequences():
    assert Ragged.from_lists([[[1.0, 2.0]], [[3.0, 4.0]]]).values.shape == (2, 2)
    assert len(Ragged.from_lists([[[1, 2]], [[3, 4]]]).offsets) == 2


def test_arrays_keep_their_type():
    ragged = Ragged.from_lists([np.ones((2, 3), np.int16), np.array([]), np.ones((1, 3), np.int16)])
    assert (ragged.values.shape, ragged.values.dtype) == ((3, 3), np.int16)


def test_a_fixed_size_arrow_list_is_a_sequence():
    lists = [[1, 2], [3, 4]]
    assert Ragged.from_arrow(pa.array(lists, pa.list_(pa.int8(), 2))).to_lists() == lists


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Ragged([1, 2], ([1, 2],)), "start at 0"),
        (lambda: Ragged([1, 2], ([0, 3],)), "end at 2"),
        (lambda: Ragged([1, 2], ([0, 2, 1, 2],)), "never fall"),
        (lambda: Ragged([1, 2], ([0.0, 2.0],)), "integers"),
        (lambda: Ragged([1, 2], ([0, 2], [0, 2])), "end at 1"),
        (lambda: Ragged([1, 2], np.array([0, 2])), "a tuple of one or two"),
        (lambda: Ragged(1, ([0],)), "an array of rows"),
        (lambda: Ragged.from_lists([1, 2]), "1 where a list"),
        (lambda: Ragged.from_lists([[[1], 2]]), "2 where a list"),
        (lambda: Ragged.from_lists([[[[1], [2, 3]]]]), "differ in shape"),
        (lambda: Ragged.from_lists([np.ones((1, 2)), np.ones((1, 3))]), "one shape"),
        (lambda: Ragged.from_arrow([[1]]), "needs a pyarrow array"),
        (lambda: Ragged.from_arrow(pa.array([1])), "0 levels"),
        (lambda: Ragged.from_arrow(pa.array([[1], None])), "sample 1 has a null"),
    ],
)
def test_what_is_no_ragged_is_refused(make, message):
    with pytest.raises(sampan.Error, match=message):
        make()
