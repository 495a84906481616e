"""A layer's declaration of a parameter."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from sampan._errors import ModelError
from sampan.attr import ParameterAttribute

# The mean and the standard deviation of initial values.
Normal = tuple[float, float]
ZEROS: Normal = (0.0, 0.0)
ONES: Normal = (1.0, 0.0)

_UPDATE_SETTINGS = (
    "is_static",
    "learning_rate",
    "momentum",
    "decay_rate",
    "decay_rate_l1",
    "gradient_clipping_threshold",
    "sparse_update",
)
_INITIAL = ("initial_mean", "initial_std", "initial_strategy")
# For messages, where the record's key is not the argument of `Param`.
_ARGUMENTS = {
    "decay_rate": "l2_rate",
    "decay_rate_l1": "l1_rate",
    "initial_strategy": "the initial distribution (0 is normal, 1 uniform)",
}
_DEFAULT_STD = 0.01
_DEFAULT_SPARSITY = 0.6


@dataclass(frozen=True)
class Parameter:
    """A parameter's entry in the description, and the user's function for its initial values."""

    name: str
    record: dict[str, Any]
    initializer: Callable[[str], Any] | None
    given: dict[str, Any]  # the part of the record that the user asked for

    def is_frozen(self) -> bool:
        """Tell whether the optimizer leaves the values alone."""
        return bool(self.record.get("is_static")) or self.record.get("learning_rate") == 0


def declare(
    default_name: str,
    dims: Sequence[int],
    attr: ParameterAttribute | None,
    defaults: dict[str, float],
    omitted: Normal | None = None,
    smart: Normal | None = None,
) -> Parameter:
    """Resolve `attr` for a parameter of this shape.

    `omitted` is the distribution when there is no `attr`. `smart` replaces the usual
    1 / sqrt(rows) wherever no distribution is given.
    """
    asked: dict[str, Any] = {"initial_smart": True} if attr is None else attr.attr
    settings = {**defaults, **asked}
    is_smart = bool(settings.get("initial_smart"))
    own = omitted if attr is None and omitted is not None else smart
    if not is_smart:
        mean, std = settings.get("initial_mean", 0.0), settings.get("initial_std", _DEFAULT_STD)
    elif own is not None:
        (mean, std), is_smart = own, False
    else:
        mean, std = 0.0, 1 / math.sqrt(dims[0])
    name = settings.get("parameter_name", default_name)
    record = {
        "name": name,
        "dims": list(dims),
        "initial_mean": mean,
        "initial_std": std,
        "initial_strategy": settings.get("initial_strategy", 0),
        "initial_smart": is_smart,
        **{key: settings[key] for key in _UPDATE_SETTINGS if key in settings},
    }
    for hook in settings.get("update_hooks", ()):
        ratio = hook.sparsity_ratio
        record["sparsity_ratio"] = _DEFAULT_SPARSITY if ratio is None else ratio
    given = {key: record[key] for key in (*_INITIAL, *_UPDATE_SETTINGS) if key in asked}
    if "sparsity_ratio" in record:
        given["sparsity_ratio"] = record["sparsity_ratio"]
    return Parameter(name, record, settings.get("initializer"), given)


def merge(uses: Sequence[tuple[Parameter, str]]) -> Parameter:
    """Join the declarations of a shared parameter, each with the title of its layer."""
    first, first_title = uses[0]
    record = dict(first.record)
    given: dict[str, Any] = {}
    givers: dict[str, str] = {}
    for use, title in uses:
        if use.record["dims"] != record["dims"]:
            raise ModelError(
                f"parameter '{first.name}' has the shape {tuple(record['dims'])} in {first_title}, "
                f"but {tuple(use.record['dims'])} in {title}; layers that share a parameter need "
                "equal sizes, and others need different names"
            )
        if "initial_strategy" in use.given and "initial_strategy" not in given:
            record.update({key: use.record[key] for key in (*_INITIAL, "initial_smart")})
        for key, value in use.given.items():
            givers.setdefault(key, title)
            if given.setdefault(key, value) != value:
                raise ModelError(
                    f"parameter '{first.name}' is shared, and {_ARGUMENTS.get(key, key)} is "
                    f"{given[key]} in {givers[key]}, but {value} in {title}; give it only once, or "
                    "use different names"
                )
    functions = [
        *{id(use.initializer): use.initializer for use, _ in uses if use.initializer}.values()
    ]
    initializer = _agreeing(functions) if len(functions) > 1 else next(iter(functions), None)
    return Parameter(first.name, record | given, initializer, given)


def _agreeing(functions: Sequence[Callable[[str], Any]]) -> Callable[[str], Any]:
    """Each call of a helper makes a new lambda, so only their results can be compared."""

    def initializer(name: str) -> Any:
        import numpy as np

        values = functions[0](name)
        if not all(np.array_equal(values, other(name)) for other in functions[1:]):
            raise ModelError(
                f"parameter '{name}' is shared, and its initializers give different values; give "
                "only one, or use different names"
            )
        return values

    return initializer
