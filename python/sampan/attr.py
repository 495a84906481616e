"""Settings of a parameter (`Param`) and of a layer's output (`Extra`)."""

from collections.abc import Callable, Sequence
from typing import Any

from sampan._base.checks import Checks
from sampan._base.reprs import as_call

__all__ = [
    "Extra",
    "ExtraAttr",
    "ExtraLayerAttribute",
    "Hook",
    "HookAttr",
    "Param",
    "ParamAttr",
    "ParameterAttribute",
]


class Hook:
    """A rule applied to a parameter during training, given as `Param(update_hooks=)`.

    Also called `HookAttr`.

    Args:
        type: 'pruning', which sets the elements of least magnitude to zero when training starts
            and holds them there.
        sparsity_ratio: The share of elements to prune; 0.6 by default.
    """

    def __init__(self, type: str, sparsity_ratio: float | None = None) -> None:
        checks = Checks("attr.Hook")
        self.type = checks.choice("type", type, ["pruning"])
        self.sparsity_ratio = (
            None if sparsity_ratio is None else checks.real("sparsity_ratio", sparsity_ratio, 0, 1)
        )

    def __repr__(self) -> str:
        return as_call(self)


class ParameterAttribute:
    """How a parameter is named, initialised and updated. Also called `Param` and `ParamAttr`.

    With no `initial_*` argument, values are normal with mean 0 and standard deviation
    1 / sqrt(rows). That holds for a bias too: give `initial_std=0` to start one at zero.

    Args:
        name: Layers that give the same name share one parameter. A setting that any of them gives
            holds for all, and two different values are an error.
        is_static: Never update the parameter.
        initial_std: Of a normal distribution; 0.01 if only the mean is given.
        initial_mean: Of a normal distribution; 0 if only the deviation is given.
        initial_max: The upper end of a uniform distribution.
        initial_min: The lower end of a uniform distribution.
        l1_rate: The strength of L1 regularisation.
        l2_rate: Replaces the optimizer's L2 rate; 0 exempts the parameter.
        learning_rate: Multiplies the optimizer's rate.
        momentum: Replaces the optimizer's momentum; 0 gives the parameter none.
        gradient_clipping_threshold: Limits the magnitude of each element of the gradient, in place
            of the optimizer's threshold; 0 turns clipping off.
        sparse_update: Update only the rows that a batch uses.
        update_hooks: A `Hook`, or a list of them of which the last counts.
        initializer: A function from the parameter's name to an array of its initial values, which
            take the place of any distribution.

    Attributes:
        attr: The settings that were given, as a dict.
    """

    def __init__(
        self,
        name: str | None = None,
        is_static: bool = False,
        initial_std: float | None = None,
        initial_mean: float | None = None,
        initial_max: float | None = None,
        initial_min: float | None = None,
        l1_rate: float | None = None,
        l2_rate: float | None = None,
        learning_rate: float | None = None,
        momentum: float | None = None,
        gradient_clipping_threshold: float | None = None,
        sparse_update: bool = False,
        update_hooks: Hook | Sequence[Hook] | None = None,
        initializer: Callable[[str], Any] | None = None,
    ) -> None:
        checks = Checks("attr.Param")
        self.attr: dict[str, Any] = _distribution(
            checks, initial_mean, initial_std, initial_min, initial_max
        )
        if name is not None:
            self.attr["parameter_name"] = checks.text("name", name)
        if is_static:
            self.attr["is_static"] = True
        for argument, key, rate in (
            ("l1_rate", "decay_rate_l1", l1_rate),
            ("l2_rate", "decay_rate", l2_rate),
            ("learning_rate", "learning_rate", learning_rate),
            ("momentum", "momentum", momentum),
        ):
            if rate is not None and not is_static:
                self.attr[key] = checks.real(argument, rate, 0)
        if gradient_clipping_threshold is not None:
            key = "gradient_clipping_threshold"
            self.attr[key] = checks.real(key, gradient_clipping_threshold)
        if sparse_update:
            self.attr.update(sparse_update=True, sparse_remote_update=True)
        if update_hooks is not None:
            hooks = list(update_hooks) if isinstance(update_hooks, list | tuple) else [update_hooks]
            if not all(isinstance(hook, Hook) for hook in hooks):
                raise checks.wrong_type("update_hooks", update_hooks, "a Hook or a list of them")
            self.attr["update_hooks"] = hooks
        if initializer is not None:
            if not callable(initializer):
                raise checks.wrong_type("initializer", initializer, "a function of the name")
            self.attr["initializer"] = initializer

    def set_default_parameter_name(self, name: str) -> None:
        """Name the parameter, unless it already has a name."""
        self.attr.setdefault("parameter_name", Checks("attr.Param").text("name", name))

    def __repr__(self) -> str:
        return f"Param({self.attr})"


def _distribution(
    checks: Checks, mean: float | None, std: float | None, low: float | None, high: float | None
) -> dict[str, Any]:
    if mean is not None or std is not None:
        if low is not None or high is not None:
            raise checks.error(
                "initial_mean and initial_std ask for a normal distribution, but initial_min and "
                "initial_max for a uniform one; give only one pair"
            )
        settings: dict[str, Any] = {"initial_strategy": 0}
        if mean is not None:
            settings["initial_mean"] = checks.real("initial_mean", mean)
        if std is not None:
            settings["initial_std"] = checks.real("initial_std", std, 0)
        return settings
    if low is None and high is None:
        return {"initial_smart": True}
    if low is None or high is None:
        raise checks.error("a uniform distribution needs both initial_min and initial_max")
    low, high = checks.real("initial_min", low), checks.real("initial_max", high)
    if low >= high:
        raise checks.error(f"initial_min is {low}, but must be below initial_max, which is {high}")
    return {
        "initial_strategy": 1,
        "initial_mean": low / 2 + high / 2,
        "initial_std": high / 2 - low / 2,
    }


class ExtraLayerAttribute:
    """Dropout and gradient limits for a layer's output. Also called `Extra` and `ExtraAttr`.

    Args:
        error_clipping_threshold: Limits the magnitude of each element of the gradient that
            reaches the layer's output.
        drop_rate: In training, the probability that an element is set to zero. Otherwise the
            output is multiplied by 1 - drop_rate.
        device: With the flags `use_gpu` and `parallel_nn`, -1 keeps the layer on the CPU.

    Attributes:
        attr: The settings that were given, as a dict.
    """

    def __init__(
        self,
        error_clipping_threshold: float | None = None,
        drop_rate: float | None = None,
        device: int | None = None,
    ) -> None:
        checks = Checks("attr.Extra")
        self.attr: dict[str, Any] = {}
        if error_clipping_threshold is not None:
            key = "error_clipping_threshold"
            self.attr[key] = checks.real(key, error_clipping_threshold, 0)
        if drop_rate is not None:
            self.attr["drop_rate"] = checks.real("drop_rate", drop_rate, 0, 1)
        if device is not None:
            self.attr["device"] = device

    def __repr__(self) -> str:
        return f"Extra({self.attr})"


Param = ParameterAttribute
ParamAttr = ParameterAttribute
Extra = ExtraLayerAttribute
ExtraAttr = ExtraLayerAttribute
HookAttr = Hook
