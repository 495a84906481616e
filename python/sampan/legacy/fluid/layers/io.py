"""The variables that a program is fed, and readers inside a program."""

from collections.abc import Sequence
from typing import Any

from sampan._errors import ModelError, ModelTypeError
from sampan.legacy.fluid import unique_name
from sampan.legacy.fluid._helper import integers
from sampan.legacy.fluid._types import VarType
from sampan.legacy.fluid.framework import Variable, default_main_program
from sampan.legacy.fluid.layers._fallback import any_layer
from sampan.legacy.fluid.reader import PyReader

__all__ = ["create_py_reader_by_data", "data", "py_reader", "read_file"]


def data(
    name: str,
    shape: Sequence[int | None],
    append_batch_size: bool = True,
    dtype: Any = "float32",
    lod_level: int = 0,
    type: VarType = VarType.LOD_TENSOR,
    stop_gradient: bool = True,
) -> Variable:
    """Declare an input. -1 is put in front of its shape, unless a size is negative or None."""
    sizes = integers("data", [-1 if size is None else size for size in shape])
    if append_batch_size and min(sizes, default=0) >= 0:
        sizes.insert(0, -1)
    return (
        default_main_program()
        .global_block()
        .create_var(
            name,
            shape=sizes,
            dtype=dtype,
            lod_level=lod_level,
            stop_gradient=stop_gradient,
            is_data=True,
        )
    )


def py_reader(
    capacity: int,
    shapes: Sequence[Sequence[int]],
    dtypes: Sequence[Any],
    lod_levels: Sequence[int] | None = None,
    name: str | None = None,
    use_double_buffer: bool = True,
) -> PyReader:
    """Return a reader that gives each run its batch, in variables of these shapes and types."""
    levels = lod_levels or [0] * len(shapes)
    if not len(shapes) == len(dtypes) == len(levels):
        raise ModelError("py_reader: shapes, dtypes and lod_levels must be equally long")
    variables = [
        data(unique_name.generate(name or "py_reader"), shape, False, dtype, level)
        for shape, dtype, level in zip(shapes, dtypes, levels, strict=True)
    ]
    return create_py_reader_by_data(capacity, variables)


def create_py_reader_by_data(
    capacity: int,
    feed_list: Sequence[Variable],
    name: str | None = None,
    use_double_buffer: bool = True,
) -> PyReader:
    """Return a reader that gives each run its batch, in variables like these."""
    return PyReader(feed_list, capacity, iterable=None)


def read_file(reader: PyReader) -> Variable | list[Variable]:
    """Make each run take a batch from the reader, and return its variables."""
    if not isinstance(reader, PyReader):
        raise ModelTypeError(f"read_file takes a py_reader, but got {reader!r:.80}")
    variables = reader.attach()
    return variables[0] if len(variables) == 1 else variables


__getattr__ = any_layer(__name__)
