"""Matrices, vectors and argument lists, and what each function does with a bad argument."""

from ctypes import POINTER, byref, c_float, c_uint64

import numpy as np
import pytest

from capi import client
from capi.client import NOT_SUPPORTED, NULLPTR, OUT_OF_RANGE, Arguments, Matrix, Vector, c
from capi.refusals import refused

TAKE_HANDLES = [name for name in client.FUNCTIONS if not name.startswith("init")]


def zeros_for(signature):
    return [None if letter == "p" else 0 for letter in signature]


def test_error_strings():
    assert [c.error_string(code) for code in (0, 1, 2, 3, 4, -1)] == [
        b"",
        b"nullptr error",
        b"out of range error",
        b"protobuf error",
        b"not supported error",
        b"undefined error",
    ]


@pytest.mark.parametrize("name", TAKE_HANDLES)
def test_null_pointers_are_refused(name):
    with refused(NULLPTR, f"^paddle_{name}: .* is NULL"):
        getattr(c, name)(*zeros_for(client.FUNCTIONS[name]))


@pytest.mark.parametrize("name", [name for name in TAKE_HANDLES if "_create" not in name])
def test_a_handle_of_another_kind_is_refused(name):
    other = Vector.of([1]) if name.startswith("matrix") else Matrix.dense([[1]])
    arguments = [other if letter == "p" else 0 for letter in client.FUNCTIONS[name]]
    with refused(NOT_SUPPORTED, "needs a paddle_.*, but got a paddle_"):
        getattr(c, name)(*arguments)


def test_empty_handles_are_refused():
    with refused(NULLPTR, "empty"):
        Matrix().array()
    with refused(NULLPTR, "empty"):
        c.ivector_resize(Vector(), 1)
    with refused(NULLPTR, "empty"):
        Arguments(Matrix())


def test_rows_are_contiguous_and_writable():
    matrix = Matrix(c.matrix_create(3, 2, False))
    c.matrix_set_row(matrix, 1, np.float32([3, 4]).ctypes)
    first = POINTER(c_float)()
    c.matrix_get_row(matrix, 0, byref(first))
    first[5] = 6
    assert matrix.array().tolist() == [[0, 0], [3, 4], [0, 6]]
    width = c_uint64()
    c.matrix_get_shape(matrix, None, byref(width))
    assert width.value == 2
    for row in (3, 2**64 - 1):
        with refused(OUT_OF_RANGE, "row"):
            c.matrix_get_row(matrix, row, byref(first))


@pytest.mark.parametrize(
    ("create", "message"),
    [
        (lambda: c.matrix_create(2**40, 2**40, False), "overflows"),
        (lambda: c.matrix_create(2**25, 2**25, False), "cannot allocate"),
        (lambda: c.matrix_create(2**64 - 1, 0, False), "at most"),
        (lambda: c.matrix_create_sparse(2**50, 1, 0, True, False), "cannot allocate"),
        (lambda: c.matrix_create(1, 1, True), "CPU"),
        (lambda: c.ivector_create(None, 3, True, False), "NULL"),
    ],
)
def test_a_constructor_that_fails_returns_null(create, message):
    with refused(None, message):
        create()


@pytest.mark.parametrize(
    ("starts", "columns", "values", "message"),
    [
        ([0, 1], [5], None, "no column 5"),
        ([0, 1], [-1], None, "no column -1"),
        ([1, 1], [0], None, "from 1 to 1"),
        ([0, 2], [0], None, "from 0 to 1"),
        ([0, 2, 1], [0], None, "fall from 2 to 1"),
        ([0, 1], [0], [1, 2], "needs 1 values, but got 2"),
    ],
)
def test_bad_sparse_entries(starts, columns, values, message):
    with refused(OUT_OF_RANGE, message):
        Matrix.sparse(5, starts, columns, values)


def test_dense_and_sparse_matrices_refuse_each_others_functions():
    with refused(NOT_SUPPORTED, "is dense"):
        c.matrix_sparse_copy_from(Matrix.dense([[1]]), None, 0, None, 0, None, 0)
    with refused(NOT_SUPPORTED, "is sparse"):
        Matrix.sparse(5, [0, 1], [2]).array()


def test_a_vector_borrows_until_it_grows():
    items = np.intc([1, 2, 3])
    vector = Vector(c.ivector_create(items.ctypes, 3, False, False))
    items[0] = 7
    c.ivector_resize(vector, 2)
    assert vector.array().tolist() == [7, 2]
    c.ivector_resize(vector, 4)
    items[0] = 8
    assert vector.array().tolist() == [7, 2, 0, 0]


def test_slots_share_data_and_outlive_its_handles():
    matrix = Matrix.dense([[1, 2]])
    arguments = Arguments(matrix, None)
    c.matrix_set_row(matrix, 0, np.float32([3, 4]).ctypes)
    del matrix
    assert arguments.value(0).tolist() == [[3, 4]]
    assert arguments.fields(1) == {"value": None, "id": None, "prob": None}


def test_bad_slots_levels_and_frames():
    arguments = Arguments(None)
    with refused(OUT_OF_RANGE, "no slot 1 in a list of 1"):
        arguments.value(1)
    with refused(OUT_OF_RANGE, "level is 2"):
        c.arguments_set_sequence_start_pos(arguments, 0, 2, Vector.of([0]))
    with refused(OUT_OF_RANGE, "3 by 0"):
        c.arguments_set_frame_shape(arguments, 0, 3, 0)
    with refused(OUT_OF_RANGE, "at most"):
        c.arguments_resize(arguments, 2**40)
    assert len(arguments) == 1
