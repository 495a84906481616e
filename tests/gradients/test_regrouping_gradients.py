"""The ops that give numbers other rows or offsets, or read by ids. Fluid's ops use them."""

import dataclasses
import math

import pytest

from engine_case import FILLED, NESTED, ROWS, SEQUENCES
from sampan import layer
from sampan._graph.layer import Holds
from sampan.layer._ops import apply

any_level = pytest.mark.parametrize("shape", [ROWS, SEQUENCES, NESTED], ids=["0", "1", "2"])


def giving(x, **facts):
    """Python takes an op to give values at its input's level, and a row to hold one id."""
    x._row = dataclasses.replace(x._row, **facts)
    x.size = x._record["size"] = math.prod(x._row.dims)
    return x


@any_level
def test_cos_and_floor(case, shape):
    x = case.values(3, shape, -3, 3)
    case.check(apply("cos", x), apply("floor", x) * x)


@any_level
def test_take_along_rows(case, shape):
    x = case.values(5, shape)
    best = giving(apply("top_k", case.data(5, shape), k=3), holds=Holds.IDS)
    taken = giving(apply("take_along_rows", x, best, ids=1), dims=(3,))
    case.check(taken, apply("take_along_rows", x, case.ids(5, shape), ids=1))


@any_level
def test_lookup(case, shape):
    table = layer.parameter((4, 3))
    ids = giving(apply("replace_id", case.ids(4, shape), ids=0, id=2, by=-1), holds=Holds.IDS)
    several = giving(apply("to_ids", case.data(2, shape, 0, 4)), holds=Holds.IDS)
    joined = giving(apply("lookup", several, table * table, ids=0), dims=(6,))
    case.check(apply("lookup", ids, table, ids=0), joined)


@any_level
@pytest.mark.parametrize("width", [1, 2, 4])
def test_reshape_rows(case, shape, width):
    case.check(apply("reshape_rows", case.values(4, shape), width=width))


@pytest.mark.parametrize("shape", [ROWS, SEQUENCES], ids=["0", "1"])
def test_reshape_sequences(case, shape):
    case.check(
        layer.last_seq(giving(apply("reshape_sequences", case.values(4, shape), width=2), level=1))
    )


def test_other_offsets(case):
    x = case.values(3, SEQUENCES)
    results = [
        apply("with_offsets_of", x, case.data(1, [2, 2, 2, 4, 0])),
        apply("with_offsets", x, offsets=[0, 3, 3, 10]),
        apply("with_offsets", x, offsets=[]),
    ]
    for y in results:
        case.check(layer.last_seq(y), layer.pooling(y))


@pytest.mark.parametrize("shape", [ROWS, FILLED], ids=["0", "1"])
@pytest.mark.parametrize(
    ("guide", "level"), [(SEQUENCES, 0), (NESTED, 0), ([[2], [0], [1], [3], [1]], 1)]
)
def test_repeat_samples(case, shape, guide, level):
    case.check(apply("repeat_samples", case.values(3, shape), case.data(1, guide), level=level))


def test_pad_to_length(case):
    case.check(apply("pad_to_length", case.values(3, SEQUENCES), length=5))


def test_between_rows_and_whole_arrays(case):
    whole = apply("from_rows", case.values(3), rows=5)
    case.check(case.values(5) @ whole, apply("to_rows", layer.parameter((5, 2)) * 2))


def test_counts_and_fills_pass_no_gradient(case):
    x = case.values(3, SEQUENCES)
    lengths = giving(apply("sequence_lengths", x), level=0)
    case.check(x * apply("fill_rows", x, width=3, value=2.0), layer.last_seq(x) * lengths)
