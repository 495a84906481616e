"""What `@provider(check=True)` requires of a sample."""

import numbers
from collections.abc import Mapping, Sized
from typing import Any

import numpy as np

from sampan._base.checks import show
from sampan.data_type import DataType, InputType
from sampan.legacy._pool import Sample


def problem_of(sample: Sample, types: Mapping[str, InputType]) -> str | None:
    """Say what is wrong with a sample, if anything is."""
    if len(sample) != len(types):
        return f"it has {len(sample)} columns for {len(types)} inputs"
    for column, (name, described) in zip(sample, types.items(), strict=True):
        if problem := _problem(column, described, described.seq_type):
            return f"input {name!r} {problem}"
    return None


def _problem(value: Any, described: InputType, level: int) -> str | None:
    if level == 0 and described.type == DataType.Index:
        return _id_problem(value, described.dim)
    if not isinstance(value, Sized) or isinstance(value, str) or getattr(value, "ndim", 1) == 0:
        return f"has {show(value)} where a list belongs"
    items: list[Any] = list(value)  # type: ignore[call-overload]
    if level:
        return next(filter(None, (_problem(item, described, level - 1) for item in items)), None)
    if described.type == DataType.Dense:
        if len(items) != described.dim:
            return f"has {len(items)} numbers, but its type has {described.dim}"
        return _floats_problem(items)
    if described.type == DataType.SparseValue:
        if not all(isinstance(pair, Sized) and len(pair) == 2 for pair in items):
            return "must hold pairs of index and value"
        if problem := _floats_problem([number for _, number in items]):
            return problem
        items = [index for index, _ in items]
    problem = next(filter(None, (_id_problem(index, described.dim) for index in items)), None)
    return problem or ("has an index twice" if len(set(items)) < len(items) else None)


def _floats_problem(items: list[Any]) -> str | None:
    for item in items:
        if not isinstance(item, float | np.floating):
            return f"has {show(item)} where a float belongs"
    return None


def _id_problem(value: object, end: int) -> str | None:
    if isinstance(value, numbers.Integral) and 0 <= int(value) < end:
        return None
    return f"has {show(value)} where an integer from 0 to {end - 1} belongs"
