"""Making tensors with offsets."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan._errors import DataError
from sampan.legacy.fluid._coverage import missing_names
from sampan.legacy.fluid._run.scope import LoDTensor
from sampan.legacy.fluid._run.value import check_offsets

__all__ = ["create_lod_tensor", "create_random_int_lodtensor"]

_Lengths = Sequence[Sequence[int]]


def create_lod_tensor(data: Any, recursive_seq_lens: _Lengths, place: Any = None) -> LoDTensor:
    """Return an array, or lists of items, as a tensor whose sequences have these lengths."""
    if isinstance(data, list):
        own = list(map(len, data))
        if [own] != [list(level) for level in recursive_seq_lens[-1:]]:
            raise DataError(
                f"create_lod_tensor: the lists have the lengths {own!r:.200}, but "
                f"recursive_seq_lens is {recursive_seq_lens!r:.200}"
            )
        items = [item for sequence in data for item in sequence]
        data = np.array(items, None if items else np.int64)[..., None]
    tensor = LoDTensor()
    tensor.set(data)
    tensor.set_recursive_sequence_lengths(recursive_seq_lens)
    check_offsets("the data of create_lod_tensor", tensor.value.lod, tensor.shape()[0])
    return tensor


def create_random_int_lodtensor(
    recursive_seq_lens: _Lengths, base_shape: Sequence[int], place: Any, low: int, high: int
) -> LoDTensor:
    """Return sequences of integers from `low` to `high` inclusive, drawn by NumPy's generator."""
    shape = [sum(recursive_seq_lens[-1]), *base_shape]
    return create_lod_tensor(np.random.randint(low, high + 1, shape, np.int64), recursive_seq_lens)


__getattr__ = missing_names(__name__)
