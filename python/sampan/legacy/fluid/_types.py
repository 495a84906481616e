"""The types of variables and of their elements, with the numbers that files give them."""

import enum
from typing import Any

import numpy as np

from sampan._errors import ArgumentValueError

DType = np.dtype[Any]
Shape = tuple[int, ...]

BOOL, INT32, INT64 = np.dtype("bool"), np.dtype("int32"), np.dtype("int64")
FLOAT32 = np.dtype("float32")


class VarType(enum.IntEnum):
    """A type of element, or a kind of variable."""

    BOOL = 0
    INT16 = 1
    INT32 = 2
    INT64 = 3
    FP16 = 4
    FP32 = 5
    FP64 = 6
    LOD_TENSOR = 7
    SELECTED_ROWS = 8
    FEED_MINIBATCH = 9
    FETCH_LIST = 10
    STEP_SCOPES = 11
    LOD_RANK_TABLE = 12
    LOD_TENSOR_ARRAY = 13
    PLACE_LIST = 14
    READER = 15
    RAW = 17
    UINT8 = 20
    INT8 = 21


ELEMENTS: dict[int, DType] = {
    VarType.BOOL: BOOL,
    VarType.INT16: np.dtype("int16"),
    VarType.INT32: INT32,
    VarType.INT64: INT64,
    VarType.FP16: np.dtype("float16"),
    VarType.FP32: FLOAT32,
    VarType.FP64: np.dtype("float64"),
    VarType.UINT8: np.dtype("uint8"),
    VarType.INT8: np.dtype("int8"),
}
_NUMBERS = {dtype: VarType(number) for number, dtype in ELEMENTS.items()}


def element_type(dtype: Any) -> VarType:
    """Take a name, a NumPy type or a file's number."""
    try:
        return _NUMBERS[ELEMENTS[dtype] if isinstance(dtype, int) else np.dtype(dtype)]
    except (KeyError, TypeError):
        names = ", ".join(map(str, _NUMBERS))
        raise ArgumentValueError(f"the dtype is {dtype!r}, but must be one of {names}") from None


def numpy_type(dtype: Any) -> DType:
    """Take a name, a NumPy type or a file's number."""
    return ELEMENTS[element_type(dtype)]
