"""Checks of optimizers' arguments. Each error begins with the class of `owner`."""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

from sampan._base.checks import real
from sampan._errors import ArgumentTypeError, ArgumentValueError

Settings = dict[str, float | int | bool | str | list[float]]

_SCHEDULES = ("constant", "poly", "caffe_poly", "exp", "discexp", "linear", "manual", "pass_manual")

# What a number may be: the words for a message, and the test.
_Bounds = tuple[str, Callable[[float], bool]]
ANY: _Bounds = ("a finite number", lambda x: True)
NOT_NEGATIVE: _Bounds = ("a finite number, 0 or more", lambda x: x >= 0)
POSITIVE: _Bounds = ("a finite number above 0", lambda x: x > 0)
COUNT: _Bounds = ("a whole number, 1 or more", lambda x: x >= 1 and x.is_integer())
UP_TO_ONE: _Bounds = ("a number from 0 to 1", lambda x: 0 <= x <= 1)
BELOW_ONE: _Bounds = ("a number from 0 up to, but not including, 1", lambda x: 0 <= x < 1)


def number(owner: object, name: str, value: object, bounds: _Bounds) -> float:
    """Return an argument of `owner` as a float, or refuse it."""
    return real(type(owner).__name__, name, value, *bounds)


def flag(owner: object, name: str, value: object) -> bool:
    """Return an argument of `owner` as a bool, or refuse it."""
    if value not in (True, False, None):
        raise ArgumentTypeError(
            f"{type(owner).__name__}: {name} is {value!r}, but must be True or False"
        )
    return bool(value)


_Init = TypeVar("_Init", bound=Callable[..., None])


def first_is_no_rate(init: _Init) -> _Init:
    """Make a rule refuse `Adam(0.001)`: other libraries take the learning rate first."""
    name = init.__code__.co_varnames[1]

    @functools.wraps(init)
    def checked(owner: object, /, *args: Any, **kwargs: Any) -> None:
        init(owner, *args, **kwargs)
        first = (args[0] if args else None) or 0
        if (0 < first <= 0.1 or first == 1) and "learning_rate" not in kwargs:
            raise ArgumentValueError(
                f"{type(owner).__name__}: the first argument is {name}, which is usually just "
                f"below 1; write learning_rate={first} if it is the rate, or else {name}={first}"
            )

    return cast(_Init, checked)


def schedule(owner: object, name: object, a: object, b: object, segments: object) -> Settings:
    """Return the settings of a learning rate's schedule."""
    if not callable(name) and name not in _SCHEDULES:
        error = ArgumentValueError if isinstance(name, str) else ArgumentTypeError
        raise error(
            f"{type(owner).__name__}: learning_rate_schedule is {name!r}, but must be a "
            f"function of the batch number or one of {', '.join(_SCHEDULES)}"
        )
    bounds_a, bounds_b = ANY, ANY
    if name == "caffe_poly":
        bounds_a = POSITIVE
    elif name in ("exp", "discexp"):
        bounds_a, bounds_b = NOT_NEGATIVE, POSITIVE
    settings: Settings = {
        "learning_rate_schedule": "function" if callable(name) else str(name),
        "learning_rate_decay_a": number(owner, "learning_rate_decay_a", a, bounds_a),
        "learning_rate_decay_b": number(owner, "learning_rate_decay_b", b, bounds_b),
    }
    if name in ("manual", "pass_manual"):
        settings["schedule_ends"], settings["schedule_factors"] = _segments(owner, segments)
    elif segments:
        settings["learning_rate_args"] = str(segments)
    return settings


def _segments(owner: object, text: object) -> tuple[list[float], list[float]]:
    try:
        pairs = [piece.split(":") for piece in str(text).split(",") if piece.strip()]
        ends = [float(end) for end, _ in pairs]
        factors = [float(factor) for _, factor in pairs]
    except ValueError:
        ends, factors = [], []
    if not ends or not all(0 <= x < math.inf for x in ends + factors):
        raise ArgumentValueError(
            f"{type(owner).__name__}: learning_rate_args is {text!r}, but a manual schedule "
            "needs pairs of end and factor, such as '1000:1.0,5000:0.1'"
        )
    return ends, factors
