"""The two layers that release 1.6 put at the top of the package, with other rules for shapes."""

from collections.abc import Sequence
from typing import Any

from sampan.legacy.fluid._coverage import missing_names
from sampan.legacy.fluid.framework import Variable
from sampan.legacy.fluid.layers import io
from sampan.legacy.fluid.layers._dense import look_up

__all__ = ["data", "embedding"]


def data(
    name: str, shape: Sequence[int | None], dtype: Any = "float32", lod_level: int = 0
) -> Variable:
    """Declare an input with this very shape, in which None or -1 is a size that varies."""
    return io.data(name, shape, False, dtype, lod_level)


def embedding(
    input: Variable,
    size: Sequence[int],
    is_sparse: bool = False,
    is_distributed: bool = False,
    padding_idx: int | None = None,
    param_attr: Any = None,
    dtype: Any = "float32",
) -> Variable:
    """Add an axis to the ids, which holds their rows of a table."""
    return look_up("lookup_table_v2", input, size, padding_idx, param_attr, dtype, is_sparse)


__getattr__ = missing_names(__name__)
