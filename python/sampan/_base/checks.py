"""Checks of users' arguments. Each error says who complains, what arrived and what is accepted."""

import math
import numbers
import os
import reprlib
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, cast

from sampan._errors import (
    ArgumentTypeError,
    ArgumentValueError,
    ModelError,
    ModelTypeError,
    user_frame,
)

# The engine reads attributes as doubles, which hold whole numbers exactly up to here.
LARGEST_WHOLE = 2**53

_T = TypeVar("_T")

Reader = Callable[[], Iterable[Any]]

_short = reprlib.Repr()
_short.maxother = _short.maxstring = 100


def show(value: object) -> str:
    """Return a repr of bounded length."""
    return _short.repr(value)


def is_boolean(value: object) -> bool:
    """Tell whether it is Python's or NumPy's, without importing NumPy."""
    return type(value).__name__ in ("bool", "bool_")


def user_line() -> str:
    """Return `file:line` of the innermost call from outside the package."""
    frame = user_frame()[0]
    path = frame.f_code.co_filename
    return f"{_cell_name(path) or os.path.basename(path)}:{frame.f_lineno}"


def _cell_name(path: str) -> str | None:
    """Return `In[3]` for a notebook's cell, whose file has a random number for a name."""
    ipython = sys.modules.get("IPython")
    compiler = getattr(ipython and ipython.get_ipython(), "compile", None)
    label = getattr(compiler, "format_code_name", lambda _: None)(path)
    return str(label[1]) if label else None


class Checks:
    """Checks the arguments of one call. `subject` starts every message."""

    def __init__(self, subject: str) -> None:
        self.subject = subject
        self.where = user_line()

    def error(self, problem: str, kind: type[ModelError] = ModelError) -> ModelError:
        """Return the exception to raise for a mistake in this call."""
        return kind(f"{self.subject} ({self.where}): {problem}")

    def wrong_type(self, argument: str, value: object, accepted: str) -> ModelError:
        """Return the exception for an argument that is the wrong kind of object."""
        problem = f"{argument} is {show(value)}, but must be {accepted}"
        if isinstance(value, type):
            problem += f"; write {value.__name__}() to make an object of that class"
        return self.error(problem, ModelTypeError)

    def real(
        self, argument: str, value: object, low: float = -math.inf, high: float = math.inf
    ) -> float:
        """Return a finite number from `low` to `high`."""
        if not isinstance(value, numbers.Real):
            raise self.wrong_type(argument, value, "a number")
        if not math.isfinite(number := _as_float(value)):
            raise self.error(f"{argument} is {show(value)}, but must be finite")
        if not low <= number <= high:
            bounds = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
            raise self.error(f"{argument} is {value}, but must be {bounds}")
        return number

    def whole(self, argument: str, value: object, low: int = 1, high: int = LARGEST_WHOLE) -> int:
        """Return a whole number from `low` to `high`. 64.0 counts, since `128 / 2` gives it."""
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise self.wrong_type(argument, value, "a whole number")
        if not isinstance(value, numbers.Integral) and not float(value).is_integer():
            raise self.error(f"{argument} is {value}, but must be a whole number")
        number = int(cast(float, value))
        if not low <= number <= high:
            open_ended = high == LARGEST_WHOLE and number < low
            bounds = f"at least {low}" if open_ended else f"from {low} to {high}"
            raise self.error(f"{argument} is {show(number)}, but must be {bounds}")
        return number

    def flag(self, argument: str, value: object) -> bool:
        """Return True or False, for which 1 and 0 may stand."""
        if not (isinstance(value, numbers.Integral) or is_boolean(value)):
            raise self.wrong_type(argument, value, "True or False")
        if value not in (0, 1):
            raise self.error(f"{argument} is {show(value)}, but must be True or False")
        return bool(value)

    def choice(self, argument: str, value: object, options: Sequence[str]) -> str:
        """Return one of `options`."""
        if not isinstance(value, str) or value not in options:
            listed = ", ".join(map(repr, options))
            raise self.error(f"{argument} is {show(value)}, but must be one of {listed}")
        return value

    def text(self, argument: str, value: object) -> str:
        """Return a string that is not empty and that the engine can hold."""
        if not isinstance(value, str):
            raise self.wrong_type(argument, value, "a string")
        if not value or any(c == "\0" or "\ud800" <= c <= "\udfff" for c in value):
            raise self.error(f"{argument} is {show(value)}, but must be valid text and not empty")
        return str(value)


def wrong_type(who: str, name: str, value: object, accepted: str) -> ArgumentTypeError:
    """Return the exception for an argument that is the wrong kind of object."""
    return ArgumentTypeError(f"{who}: {name} is a {type(value).__name__}, but must be {accepted}")


def check_type(who: str, name: str, value: object, kind: type[_T], accepted: str = "") -> _T:
    """Return `value`, which must be a `kind`. `accepted` says so in other words."""
    if not isinstance(value, kind):
        raise wrong_type(who, name, value, accepted or f"a {kind.__name__}")
    return value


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


def integer(who: str, name: str, value: object, low: int, high: float = math.inf) -> int:
    """Return an integer from `low` to `high`. Unlike `whole_number`, it refuses every float."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ArgumentTypeError(f"{who}: {name} is {show(value)}, but must be an integer")
    if not low <= int(value) <= high:
        bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ArgumentValueError(f"{who}: {name} is {value}, but must be {bounds}")
    return int(value)


def real(
    who: str,
    name: str,
    value: object,
    accepted: str = "a finite number",
    holds: Callable[[float], bool] = math.isfinite,
) -> float:
    """Return a finite number that `holds` is true of. `accepted` says which those are."""
    message = f"{who}: {name} is {show(value)}, but must be {accepted}"
    if not isinstance(value, numbers.Real):
        raise ArgumentTypeError(message)
    if not (math.isfinite(number := _as_float(value)) and holds(number)):
        raise ArgumentValueError(message)
    return number


def _as_float(value: numbers.Real) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf
