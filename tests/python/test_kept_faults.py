"""Two faults that the original's recorded results depend on: each warns, and has a way out."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sampan as paddle
from sampan import data_type, layer

ROWS = [([1.0, 2.0],), ([3.0, 4.0],)]
NESTED = [([[[1.0]], [[2.0]], [[4.0]]],)]


def infer(output, batch):
    return paddle.infer(output, paddle.parameters.create(output), batch)


def twice(**options):
    x = layer.data("x", data_type.dense_vector(2))
    parts = [layer.identity_projection(x, offset=0), layer.identity_projection(x, **options)]
    return layer.concat(parts)


def running_sums(**options):
    def step(part):
        return layer.addto([layer.last_seq(part), layer.memory("sum", 1)], name="sum")

    x = layer.data("x", data_type.dense_vector_sub_sequence(1))
    return layer.recurrent_group(step, x, reverse=True, **options)


def test_an_identity_projection_in_a_concat_warns_that_it_mixes_rows():
    with pytest.warns(UserWarning, match="offset=0"):
        output = twice()
    assert_array_equal(infer(output, ROWS), [[1, 2, 1, 2], [6, 8, 0, 0]])


@pytest.mark.filterwarnings("error")
def test_with_an_offset_it_keeps_its_columns():
    assert_array_equal(infer(twice(offset=0), ROWS), [[1, 2, 1, 2], [3, 4, 3, 4]])


def test_a_reversed_nested_group_warns_that_it_reads_forward():
    with pytest.warns(UserWarning, match="reverse_nested"):
        output = running_sums()
    assert_array_equal(np.ravel(infer(output, NESTED)), [7, 3, 1])


@pytest.mark.filterwarnings("error")
def test_with_reverse_nested_it_reads_backward():
    assert_array_equal(np.ravel(infer(running_sums(reverse_nested=True), NESTED)), [7, 6, 4])
