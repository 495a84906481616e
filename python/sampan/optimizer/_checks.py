"""Checks of optimizers' arguments. Each error begins with the class of `owner`."""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

from sampan import _core
from sampan._base.checks import real
from sampan._errors import ArgumentTypeError, ArgumentValueError

Settings = dict[str, float | int | bool | str | list[float]]


def number(owner: object, name: str, value: object, schedule: str = "") -> float:
    """Return a setting of `owner` as a float, or refuse it. The engine has the bounds."""
    return real(type(owner).__name__, name, value, *_core.setting_bounds(name, schedule))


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
    if not callable(name) and name not in _core.schedule_names():
        error = ArgumentValueError if isinstance(name, str) else ArgumentTypeError
        raise error(
            f"{type(owner).__name__}: learning_rate_schedule is {name!r}, but must be a "
            f"function of the batch number or one of {', '.join(_core.schedule_names())}"
        )
    shape = "function" if callable(name) else str(name)
    settings: Settings = {
        "learning_rate_schedule": shape,
        "learning_rate_decay_a": number(owner, "learning_rate_decay_a", a, shape),
        "learning_rate_decay_b": number(owner, "learning_rate_decay_b", b, shape),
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
