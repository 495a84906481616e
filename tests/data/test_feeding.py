"""Batches of samples, and whole columns, as the engine receives them."""

import array
import itertools
import sys
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import sampan as paddle
from sampan import Ragged, _core, layer
from sampan import data_type as types
from sampan._feed.feeder import Feeder
from sampan._runtime.network import Network

DIM = 3
QUICK = settings(max_examples=25)
INDICES, REALS = st.integers(0, DIM - 1), st.integers(-8, 8).map(lambda n: n / 4)
ELEMENTS = {
    "dense_vector": st.lists(REALS, min_size=DIM, max_size=DIM),
    "sparse_binary_vector": st.lists(INDICES, max_size=4).filter(
        lambda ids: len(ids) != DIM or max(ids) > 1  # or it is refused as a row of 0/1 flags
    ),
    "sparse_float_vector": st.lists(st.tuples(INDICES, REALS), max_size=4),
    "integer_value": st.integers(-1, 2**40),
}
ARROW_TYPES = {
    "dense_vector": pa.list_(pa.float32()),
    "sparse_binary_vector": pa.list_(pa.int32()),
    "sparse_float_vector": pa.list_(pa.struct([("index", pa.int32()), ("value", pa.float32())])),
    "integer_value": pa.int64(),
}


def feeder(feeding=None, **input_types):
    layers = [layer.data(name=name, type=kind) for name, kind in input_types.items()]
    return Feeder(Network(paddle.topology.Topology(layers)._description()), feeding)


def contents(batch, name="x"):
    value = batch.value(name)
    rows = value.items().reshape(value.rows, value.width).tolist()
    return rows, [starts.tolist() for starts in value.offsets()]


def from_cells(kind, cells):
    return contents(feeder(x=kind).convert([(cell,) for cell in cells]))


def from_column(kind, column):
    return contents(feeder(x=kind).convert({"x": column}))


def plain_contents(kind, level, cells):
    offsets = []
    for _ in range(level):
        offsets.append([0, *itertools.accumulate(map(len, cells))])
        cells = [item for cell in cells for item in cell]
    if kind == "integer_value":
        return [[cell] for cell in cells], offsets
    if kind == "sparse_binary_vector":
        cells = [[cell.count(i) for i in range(DIM)] for cell in cells]
    if kind == "sparse_float_vector":
        cells = [[sum(v for j, v in cell if j == i) for i in range(DIM)] for cell in cells]
    return cells, offsets


def rebuilt(part, container):
    if not isinstance(part, list):
        return part
    return container([rebuilt(item, container) for item in part])


def innermost_as_arrays(part):
    if isinstance(part, list) and any(isinstance(item, list) for item in part):
        return [innermost_as_arrays(item) for item in part]
    return np.array(part)


@pytest.mark.parametrize("level", [0, 1, 2])
@pytest.mark.parametrize("kind", ELEMENTS)
@QUICK
@given(data=st.data())
def test_every_type_in_every_container_equals_a_plain_conversion(kind, level, data):
    strategy, arrow_type = ELEMENTS[kind], ARROW_TYPES[kind]
    for _ in range(level):
        strategy, arrow_type = st.lists(strategy, max_size=3), pa.list_(arrow_type)
    cells = data.draw(st.lists(strategy, min_size=1, max_size=4))
    input_type = getattr(types, kind + ("", "_sequence", "_sub_sequence")[level])(DIM)
    expected = plain_contents(kind, level, cells)

    for container in (list, tuple, iter):
        assert from_cells(input_type, rebuilt(cells, container)) == expected
    assert from_cells(input_type, [innermost_as_arrays(cell) for cell in cells]) == expected
    assert from_column(input_type, cells) == expected
    column = pa.array([cells[-1], *cells], arrow_type)[1:]
    assert from_column(input_type, column) == expected
    assert from_column(input_type, pa.chunked_array([column[:1], column[1:]])) == expected


@pytest.mark.parametrize("dtype", [*"?bBhHiIlLefdg", ">i4", ">f8", object])
def test_arrays_of_every_numeric_type_and_stride(dtype):
    grid = (np.arange(48).reshape(4, 12) % 5).astype(dtype)
    for rows in (grid[:, :3].copy(), grid[::-1, ::4], grid[:3, :4].T):
        expected = rows.astype(float).tolist()
        assert from_cells(types.dense_vector(3), rows) == (expected, [])
        assert from_cells(types.dense_vector_sequence(3), [rows]) == (expected, [[0, 4]])
        assert from_column(types.dense_vector(3), rows) == (expected, [])
        ids = ([[i] for row in expected for i in row], [[0, 3, 6, 9, 12]])
        assert from_cells(types.integer_value_sequence(5), rows) == ids
        assert from_column(types.integer_value_sequence(5), rows) == ids


def test_scalars_of_many_types():
    ones = [
        1,
        True,
        1.0,
        np.int8(1),
        np.uint64(1),
        np.float32(1),
        np.True_,
        np.array(1),
        Fraction(1),
    ]
    assert from_cells(types.integer_value(2), ones)[0] == [[1]] * len(ones)
    assert from_cells(types.dense_vector(1), [*ones, [1]])[0] == [[1]] * (len(ones) + 1)


def test_ints_of_every_size_and_sign_keep_their_values():
    ints = [sign * (2**bits + step) for bits in (0, 15, 30) for step in (-1, 0) for sign in (1, -1)]
    assert from_cells(types.dense_vector(len(ints)), [ints])[0] == [np.float32(ints).tolist()]
    ids = [0, 1, 2**30 - 1, 2**30, 2**52]
    assert from_cells(types.integer_value_sequence(2**53), [ids] * 9)[0] == [[i] for i in ids] * 9


def test_a_class_that_is_named_like_numpy_s_array_is_an_ordinary_list():
    namesake = type("numpy.ndarray", (list,), {})
    assert from_cells(types.dense_vector(2), [namesake([1, 2])] * 9)[0] == [[1, 2]] * 9


def test_other_collections():
    cells = [range(2), array.array("h", [0, 1]), bytearray([0, 1]), {0: 7, 1: 8}.keys()]
    assert from_cells(types.integer_value_sequence(2), cells)[0] == [[0], [1]] * 4
    assert from_cells(types.sparse_binary_vector(3), [{2, 0}])[0] == [[1, 0, 1]]
    assert from_cells(types.sparse_float_vector(3), [{1: 0.5}.items()])[0] == [[0, 0.5, 0]]


def test_ids_are_not_checked_against_the_declared_range():
    assert from_cells(types.integer_value(1), [999, 0xFFFFFFFF])[0] == [[999], [0xFFFFFFFF]]


def test_images_are_flattened_whatever_their_size():
    images = np.arange(48.0).reshape(2, 2, 3, 4).transpose(0, 1, 3, 2)
    expected = (images.reshape(2, 24).tolist(), [])
    assert from_cells(types.dense_array(5), images) == expected
    assert from_cells(types.dense_array(5), images.tolist()) == expected
    assert from_column(types.dense_array(5), images) == expected


def test_a_layer_that_declares_its_image_needs_that_many_numbers():
    x = layer.data(name="x", type=types.dense_vector(6), height=2, width=3)
    with pytest.raises(paddle.DataError, match=r"sample 0 has an array of shape \(2, 4\)"):
        paddle.infer(x, paddle.parameters.Parameters(), [(np.ones((2, 4)),)])


def self_containing():
    loop = []
    loop.append(loop)
    return loop


@pytest.mark.parametrize(
    ("kind", "good", "bad", "problem"),
    [
        (types.integer_value(3), 0, [1], r"\[1\] where an integer"),
        (types.integer_value(3), 0, "1", "'1' where an integer"),
        (types.integer_value(3), 0, np.str_("1"), "where an integer"),
        (types.integer_value(3), 0, 2**63, "9223372036854775808 where an integer"),
        (types.integer_value(3), 0, np.nan, "nan where an integer"),
        (types.integer_value_sequence(3), [0], 2, "2 where a sequence"),
        (types.integer_value_sequence(3), [0], "12", "'12' where a sequence"),
        (types.integer_value_sequence(3), [0], {1, 2}, "where a sequence"),
        (types.integer_value_sequence(3), [0], np.array([1, 2.5]), "2.5 where an integer"),
        (types.integer_value_sequence(3), [0], np.array([2**63], np.uint64), "where an integer"),
        (types.integer_value_sub_sequence(3), [[0]], [1, 2], "1 where a sequence"),
        (types.dense_vector(2), [0, 0], [], "a vector of length 0"),
        (types.dense_vector(2), [0, 0], 1.0, "a bare number"),
        (types.dense_vector(2), [0, 0], None, "None where a vector"),
        (types.dense_vector(2), [0, 0], [1, "2"], "'2' where a number"),
        (types.dense_vector(2), [0, 0], [1, 10**400], "where a number"),
        (types.dense_vector(2), [0, 0], np.array([1j, 2], np.complex64), "where a number"),
        (types.dense_vector(2), [0, 0], [[1, 2], [3]], "unequal lengths"),
        (types.dense_vector(2), [0, 0], [1, [2]], "unequal lengths"),
        (types.dense_vector(2), [0, 0], np.ones((1, 1, 1, 2)), "more than 3 dimensions"),
        (types.dense_vector(2), [0, 0], self_containing(), "more than 3 dimensions"),
        (types.dense_vector(2), np.ones((2, 3)), np.ones((3, 2)), r"\(3, 2\) after \(2, 3\)"),
        (types.dense_vector_sequence(2), [], np.ones((4, 3)), "a vector of length 3"),
        (types.sparse_binary_vector(3), [], [0, -1], "the index -1"),
        (types.sparse_binary_vector(3), [], [(0, 1.0)], "where an integer"),
        (types.sparse_float_vector(3), [], [(3, 1.0)], "the index 3"),
        (types.sparse_float_vector(3), [], [1], r"1 where an \(index, value\) pair"),
        (types.sparse_float_vector(3), [], [(1, 2, 3)], r"\(1, 2, 3\) where an \(index"),
        (types.sparse_float_vector(3), [], [(1, None)], "None where a number"),
    ],
)
def test_a_bad_cell_is_named_with_what_is_accepted(kind, good, bad, problem):
    with pytest.raises(paddle.DataError, match=f"data layer 'x': sample 1 .*{problem}.* accepts "):
        from_cells(kind, [good, bad])


JUNK = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=2) | st.binary(max_size=2),
    lambda inner: st.lists(inner, max_size=3) | st.tuples(inner, inner),
    max_leaves=8,
)


@settings(QUICK, max_examples=150)
@given(st.integers(0, 3), st.integers(0, 2), st.lists(JUNK, min_size=1, max_size=2))
def test_any_junk_is_converted_or_refused(element, level, cells):
    try:
        _, offsets = from_cells(types.InputType(2, level, element), cells)
    except paddle.DataError as error:
        message = str(error)
    else:
        message = "data layer 'x'"
        assert len(offsets) == level
    assert message.startswith("data layer 'x'")


def test_an_error_in_a_sample_s_generator_is_passed_on():
    with pytest.raises(ZeroDivisionError):
        from_cells(types.integer_value_sequence(2), [(1 // n for n in (1, 0))])


def test_a_list_that_shrinks_while_it_is_read_is_survived():
    class Emptier:
        def __index__(self):
            ids.clear()
            return 1

    ids = [Emptier(), *range(1000, 1100)]
    assert from_cells(types.integer_value_sequence(2), [ids]) == ([[1]], [[0, 1]])


def test_conversion_keeps_no_reference_and_no_memory():
    convert = feeder(x=types.dense_vector_sequence(2)).convert
    watched = [np.ones((3, 2)), [1.5, 2.5], "text"]
    before = [*map(sys.getrefcount, watched)], _core.memory_statistics()["live_bytes"]
    for _ in range(10):
        convert([(watched[0],), ([watched[1]],)])
        with pytest.raises(paddle.DataError):
            convert([(watched[0],), ([watched[1], watched[2]],)])
    assert [*map(sys.getrefcount, watched)] == before[0]
    assert _core.memory_statistics()["live_bytes"] <= before[1]


@pytest.mark.parametrize(
    ("feeding", "expected"),
    [
        (None, [10, 11]),
        (["unused", "b", "a"], [12, 11]),
        (("b", "a"), [11, 10]),
        ({"a": 2, "b": np.int64(2), "unknown": 9}, [12, 12]),
        ({"a": -1, "b": 0}, [12, 10]),
    ],
)
def test_feeding_chooses_columns(feeding, expected):
    convert = feeder(feeding, a=types.integer_value(1), b=types.integer_value(1)).convert
    for samples in ([(10, 11, 12)], iter([[10, 11, 12]]), np.array([[10, 11, 12]])):
        batch = convert(samples)
        assert [batch.value(name).items().item() for name in "ab"] == expected


@pytest.mark.parametrize(
    ("feeding", "batch", "error", "message"),
    [
        ({"a": 0}, [], KeyError, "'b' is needed"),
        ("ab", [], TypeError, "feeding is 'ab'"),
        ({"a": 0, "b": "1"}, [], TypeError, "the column '1'"),
        (None, [([1], [2]), ([1],)], paddle.DataError, "'b': sample 1 .* no column 1"),
        (None, [3], paddle.DataError, r"sample 0 is 3.*\(x,\)"),
        (None, None, paddle.DataError, "the batch is None"),
        ({"a": 0, "b": 0}, [(iter([1]),)], paddle.DataError, "only once"),
        (None, {"a": [[1]]}, KeyError, "'b' is needed"),
        (None, {"a": [[1]], "b": [[1], [2]]}, paddle.DataError, "'a' has 1, 'b' has 2"),
    ],
)
def test_a_batch_that_does_not_fit_its_feeding(feeding, batch, error, message):
    ids = types.integer_value_sequence(3)
    with pytest.raises(error, match=message) as caught:
        feeder(feeding, a=ids, b=ids).convert(batch)
    assert isinstance(caught.value, paddle.Error)


@pytest.mark.parametrize(
    ("kind", "cells"),
    [
        (types.integer_value_sequence(9), [[1, 2], [], [3]]),
        (types.integer_value_sequence(9), [[], []]),
        (types.integer_value_sub_sequence(9), [[[1], []], [], [[2, 3]]]),
        (types.dense_vector_sequence(1), [[0.5], [1.5, 2.5]]),
        (types.dense_vector_sequence(2), [[[0.5, 1.0]], [], [[1.0, 2.0], [3.0, 4.0]]]),
        (types.dense_vector_sequence(2), [[[0, 1]], [], [[1, 2], [3, 4]]]),
        (types.dense_vector_sequence(2), [[], []]),
        (types.dense_vector_sub_sequence(2), [[[[0.5, 1.0]], []], []]),
        (types.sparse_binary_vector(4), [[3, 0, 3], []]),
        (types.sparse_binary_vector_sequence(4), [[[3, 0], []], [[1]]]),
        (types.sparse_float_vector(4), [[(3, 0.5), (0, 2.0)], []]),
        (types.sparse_float_vector_sequence(4), [[[(3, 0.5)], []], []]),
    ],
)
def test_a_ragged_column_equals_its_samples(kind, cells):
    assert from_column(kind, Ragged.from_lists(cells)) == from_cells(kind, cells)


@pytest.mark.parametrize("make", [scipy.sparse.csr_matrix, scipy.sparse.coo_matrix])
def test_a_scipy_matrix_feeds_any_flat_vector(make):
    rows = [[0, 1, 1], [0, 0, 0], [1, 0, 0]]
    assert from_column(types.sparse_binary_vector(3), make(rows)) == (rows, [])
    for kind in (types.sparse_float_vector(3), types.dense_vector(3)):
        assert from_column(kind, make(rows) * 0.5) == ((np.array(rows) * 0.5).tolist(), [])


def with_falling_offsets():
    matrix = scipy.sparse.csr_matrix(np.eye(3))
    matrix.indptr[1] = 3
    return matrix


@pytest.mark.parametrize(
    ("kind", "column", "problem"),
    [
        (types.integer_value(3), np.array([1, 0.5]), "sample 1 has 0.5"),
        (types.integer_value(3), np.ones((2, 2)), "sample 0 has a row of 2"),
        (types.integer_value(3), np.array(["1"]), "sample 0 has .*'1'"),
        (types.integer_value(3), np.array(1), "the column is"),
        (types.integer_value(3), Ragged.from_lists([[1], [1, 2]]), "sample 1 .* length 2"),
        (types.integer_value_sequence(3), np.array([1, 2]), "sample 0 has 1 where a list"),
        (types.integer_value_sequence(3), pa.array([[1], [], [2, None]]), "sample 2 has a null"),
        (types.integer_value_sequence(3), pa.array([[], ["a"]]), "sample 1 has items of type"),
        (types.dense_vector(3), np.ones((2, 4)), "sample 0 has a vector of length 4"),
        (types.dense_vector(2), pa.array([[1.0], [1.0, 2.0]]), "sample 0 .* length 1"),
        (
            types.sparse_binary_vector(3),
            Ragged.from_lists([[1], [], [3]]),
            "sample 2 has the index 3",
        ),
        (types.sparse_binary_vector(2), scipy.sparse.csr_matrix([[1, 0], [0, 2]]), "sample 1 .* 2"),
        (types.sparse_float_vector(3), scipy.sparse.csr_matrix(np.eye(2)), r".*\(2, 2\).*size 3"),
        (types.sparse_float_vector(3), Ragged.from_lists([[1]]), "sample 0 has 1 where a pair"),
        (types.sparse_float_vector(3), with_falling_offsets(), "the offsets .* never fall"),
    ],
)
def test_a_bad_column_is_named(kind, column, problem):
    with pytest.raises(paddle.DataError, match=f"data layer 'x': {problem}"):
        from_column(kind, column)


@pytest.mark.parametrize("make", [pa.table, pa.record_batch])
def test_a_table_is_a_batch_of_its_rows(make):
    """Its columns were once taken for samples."""
    table = make({"note": ["a", "b", "c"], "x": [1.0, 2.0, 3.0]})
    doubled = layer.data("x", types.dense_vector(1)) * 2
    parameters = paddle.parameters.create(doubled)
    expected = [[2], [4], [6]]
    assert paddle.infer(doubled, parameters, table).tolist() == expected
    assert paddle.Model(doubled, parameters).predict(table, batch_size=2).tolist() == expected
    with pytest.raises(paddle.DataError, match="has only the columns"):
        paddle.infer(doubled, parameters, table.select(["note"]))


def test_a_masked_value_is_refused():
    column = np.ma.masked_greater([[1.0, 2.0], [3.0, 99.0]], 10)
    with pytest.raises(paddle.DataError, match="sample 1 has a masked value"):
        from_column(types.dense_vector(2), column)
    assert from_column(types.dense_vector(2), column[:1])[0] == [[1, 2]]


@pytest.mark.parametrize("batch", [{"flags": np.eye(3, dtype=int)}, [([0, 1, 1],), ([1, 0, 0],)]])
def test_flags_in_place_of_indices_are_refused(batch):
    with pytest.raises(paddle.DataError, match=r"0/1 flag.*np\.flatnonzero"):
        feeder(flags=types.sparse_binary_vector(3)).convert(batch)


@pytest.mark.parametrize("whole", [False, True])
def test_an_image_with_its_axes_in_another_order_is_refused(whole):
    name = f"photo_{whole}"
    photo = layer.data(name, types.dense_vector(3 * 4 * 5), height=4, width=5)
    convert = Feeder(Network(paddle.topology.Topology(photo)._description()), None).convert

    def feed(*shape):
        convert({name: np.ones((1, *shape))} if whole else [(np.ones(shape),)])

    for shape in [(3, 4, 5), (60,), (3, 20)]:
        feed(*shape)
    for shape in [(4, 5, 3), (3, 5, 4)]:
        with pytest.raises(paddle.DataError, match=r"\(channels, 4, 5\); transpose"):
            feed(*shape)


@pytest.mark.parametrize(("count", "sizes"), [(1, []), (4, [2, 2]), (5, [2, 2])])
def test_a_short_last_batch_can_be_dropped(count, sizes):
    for source in (lambda: range(count), pa.table({"x": range(count)})):
        assert list(map(len, paddle.batch(source, 2, drop_last=True)())) == sizes
