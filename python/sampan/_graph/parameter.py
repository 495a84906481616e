"""A layer's declaration of a parameter."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from sampan import _names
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
_DEFAULT_STD = 0.01
_DEFAULT_SPARSITY = 0.6


@dataclass(frozen=True)
class Parameter:
    """A parameter's entry in the description, and the user's function for its initial values."""

    name: str
    record: dict[str, Any]
    initializer: Callable[[str], Any] | None


def declare(
    default_name: str,
    dims: Sequence[int],
    attr: ParameterAttribute | None,
    omitted: Normal | None = None,
    smart: Normal | None = None,
) -> Parameter:
    """Resolve `attr` for a parameter of this shape.

    `omitted` is the distribution when there is no `attr`. `smart` replaces the usual
    1 / sqrt(rows) wherever no distribution is given.
    """
    settings: dict[str, Any] = {"initial_smart": True} if attr is None else attr.attr
    # A rate of zero counts as not given.
    given = {key: value for key, value in settings.items() if value or key not in _UPDATE_SETTINGS}
    settings = {**settings, **_names.namespace().parameter_defaults, **given}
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
    return Parameter(name, record, settings.get("initializer"))
