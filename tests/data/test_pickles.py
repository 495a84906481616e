"""Pickles of arrays and plain containers load, and no pickle runs code."""

import collections
import datetime
import io
import os
import pickle
import pickletools

import numpy as np
import pytest

from sampan._base import pickles
from sampan._errors import FormatError

GRID = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
PLAIN = [
    [1, 2.5, None, True, 2**80, "caf\xe9", b"\0\xff", b"", (1, [2]), {"a": {3}}, frozenset([1])],
    [1j, bytearray(b"\xff"), range(2, 9, 3), collections.deque([1], 4), collections.Counter("aab")],
    [collections.OrderedDict(b=1, a=2), collections.defaultdict(list, a=[1])],
    [datetime.date(2017, 12, 9), datetime.datetime(2017, 1, 2, 3, 4, 5, 200)],
    [GRID, GRID.T, GRID.transpose(1, 0, 2), GRID[:, ::2], GRID[:0], np.array(1.5), GRID > 3],
    [np.array(["a", "bc"]), np.array([b"\xff"]), np.array([[1], [GRID, "x"]], object)],
    [np.array(["2017-12-09"], "M8[D]"), np.array([5], "m8[10s]"), np.dtype(">i2")],
    [np.array([(1, [2, 3], "x")], [("a", "u1"), ("b", "<f8", 2), ("c", object)])],
    [np.float32(0.1), np.int64(7), np.bool_(True), np.str_("é"), np.str_("")],
]


def loaded(data):
    return pickles.loads_plain(data, "the file", "the cure")


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize("values", PLAIN)
def test_plain_values_load_as_pickle_loads_them(values, protocol):
    data = pickle.dumps(values, protocol)
    assert (
        repr(loaded(data)) == repr(loaded(pickletools.optimize(data))) == repr(pickle.loads(data))
    )


def test_a_shared_array_stays_one_and_can_be_written():
    first, second = loaded(pickle.dumps([GRID, GRID], 2))
    assert first is second
    first += 1
    np.testing.assert_array_equal(first, GRID + 1)


def test_pickles_are_read_one_at_a_time():
    stream = io.BytesIO(pickle.dumps([1]) + pickle.dumps(np.int8(2)) + pickle.dumps(3))
    assert [pickles.load_plain(stream, "", "") for _ in range(3)] == [[1], 2, 3]


class Reduced:
    def __init__(self, *reduction):
        self.reduction = reduction

    def __reduce__(self):
        return self.reduction


def test_no_function_is_called_wherever_it_lies(tmp_path):
    call = Reduced(os.mkdir, (str(tmp_path / "made"),))
    for value in (call, {"a": [call]}, np.array([call]), collections.defaultdict(os.getcwd)):
        with pytest.raises(FormatError, match=r"the file: .* could run code; the cure"):
            loaded(pickle.dumps(value))
    assert not list(tmp_path.iterdir())


RECONSTRUCT = GRID.__reduce__()[:2]


@pytest.mark.parametrize(
    "value",
    [
        Reduced(np.ndarray, ((1,), np.dtype(object), bytes(8))),
        Reduced(*RECONSTRUCT, (1, (1,), np.dtype(object), False, b"\0")),
        Reduced(*RECONSTRUCT, (1, (9,), np.dtype(object), False, [1])),
        Reduced(*RECONSTRUCT, (1, (9,), np.dtype("f4"), False, bytes(4))),
        Reduced(collections.OrderedDict, (), {"items": None}),
    ],
)
def test_what_no_plain_value_pickles_to_is_refused(value):
    with pytest.raises(FormatError, match="the file"):
        loaded(pickle.dumps(value))


def test_a_pickle_that_is_cut_short_is_refused():
    data = pickle.dumps({"a": GRID}, 2)
    for size in range(len(data)):
        with pytest.raises(FormatError, match="the file"):
            loaded(data[:size])
