"""Checks of the arguments that readers, data tools and the trainer share."""

import numbers
from collections.abc import Callable, Iterable
from typing import Any

from sampan._errors import ArgumentTypeError, ArgumentValueError

Reader = Callable[[], Iterable[Any]]


def check_readers(who: str, *readers: object) -> None:
    """Refuse anything that cannot be called to start a pass."""
    for reader in readers:
        if not callable(reader):
            raise ArgumentTypeError(
                f"{who}: expected a reader (a function that returns the samples), got "
                f"{type(reader).__name__}; pass the function without calling it, or wrap a list "
                "as `lambda: samples`"
            )


def check_function(who: str, name: str, value: object) -> None:
    """Refuse an argument that cannot be called."""
    if not callable(value):
        raise ArgumentTypeError(f"{who}: {name} must be a function, got {type(value).__name__}")


def whole_number(who: str, name: str, value: Any, minimum: int) -> int:
    """Return `value` as an int. Programs often write a large size as a float, such as 1e5."""
    problem = f"{who}: {name} must be a whole number of at least {minimum}, got {value!r}"
    if not isinstance(value, numbers.Real):
        raise ArgumentTypeError(problem)
    if not float(value).is_integer() or value < minimum:
        raise ArgumentValueError(problem)
    return int(value)  # type: ignore[call-overload,no-any-return]
