"""What the servers and the trainers of a job agree on, and values as parts of their messages."""

import dataclasses
import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan import _core
from sampan._runtime.network import REAL
from sampan.cluster._rpc.message import MessageError
from sampan.legacy.fluid._lowering.builder import Form
from sampan.legacy.fluid._run.value import Value
from sampan.legacy.fluid._types import FLOAT32, Shape

Arrays = dict[str, NDArray[Any]]


@dataclasses.dataclass(frozen=True)
class Shard:
    """The shapes of one server's parameters, and of the gradients that it is sent, by name."""

    parameters: dict[str, Shape]
    gradients: dict[str, Shape]


@dataclasses.dataclass(frozen=True)
class Job:
    """A shard for each endpoint."""

    endpoints: list[str]
    shards: list[Shard]
    trainers: int
    is_synchronous: bool

    @property
    def digest(self) -> str:
        """Equal in all processes that run one program. They may spell the endpoints differently."""
        return hashlib.sha256(
            repr((self.shards, self.trainers, self.is_synchronous)).encode()
        ).hexdigest()


def whole(name: str, value: Value) -> Arrays:
    """Return a value's arrays: all its elements, or the ids and the rows of a row set."""
    reals = _core.on_host(value.reals())
    if not reals.is_row_set:
        return {f"values:{name}": value.array()}
    return some_rows(name, reals.ids(), np.array(reals.view()).reshape(-1, value.shape[1]))


def some_rows(name: str, ids: NDArray[Any], rows: NDArray[Any]) -> Arrays:
    """Return the arrays for some rows of a table."""
    return {f"ids:{name}": ids, f"values:{name}": rows}


def received(arrays: Mapping[str, NDArray[Any]], name: str, shape: Shape) -> Value:
    """Check a value that has arrived, which may be a row set."""
    values, ids = arrays.get(f"values:{name}"), arrays.get(f"ids:{name}")
    wanted = shape if ids is None else (*ids.shape, *shape[1:])
    if values is None or values.shape != wanted or values.dtype not in (FLOAT32, REAL):
        found = "is missing" if values is None else f"is {values.dtype} of the shape {values.shape}"
        raise MessageError(f"{name!r} {found}, but must be float32 of the shape {wanted}")
    if ids is None:
        return Value.of(values)
    are_ids = ids.ndim == 1 and ids.dtype == np.int64 and (ids >= 0).all()
    if len(shape) != 2 or not (are_ids and (ids[1:] > ids[:-1]).all() and (ids < shape[0]).all()):
        raise MessageError(
            f"the rows of {name!r} must be rising ids of a table of the shape {shape}"
        )
    row_set = _core.Value.row_set(shape[0], shape[1], ids, values)
    return Value(row_set, shape, Form(shape, FLOAT32, False, is_row_set=True), [])
