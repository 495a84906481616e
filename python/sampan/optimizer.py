"""Update rules, with their schedules, regularisation, clipping and averaging."""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sampan._buffers import PARAMETER_GRADIENT, PARAMETER_MOMENTUM, PARAMETER_VALUE
from sampan._errors import ArgumentTypeError, ArgumentValueError
from sampan._optimizer_keywords import Keywords, spell_out
from sampan._reprs import as_call
from sampan._updater import ParameterUpdater

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = [
    "AdaDelta",
    "AdaGrad",
    "Adam",
    "AdamW",
    "Adamax",
    "DecayedAdaGrad",
    "L2Regularization",
    "ModelAverage",
    "Momentum",
    "Optimizer",
    "RMSProp",
]

_Settings = dict[str, float | int | bool | str | list[float]]

_SCHEDULES = ("constant", "poly", "caffe_poly", "exp", "discexp", "linear", "manual", "pass_manual")

# What a number may be: the words for a message, and the test.
_Bounds = tuple[str, Callable[[float], bool]]
_ANY: _Bounds = ("a finite number", lambda x: True)
_NOT_NEGATIVE: _Bounds = ("a finite number, 0 or more", lambda x: x >= 0)
_POSITIVE: _Bounds = ("a finite number above 0", lambda x: x > 0)
_COUNT: _Bounds = ("a whole number, 1 or more", lambda x: x >= 1 and x.is_integer())
_UP_TO_ONE: _Bounds = ("a number from 0 to 1", lambda x: 0 <= x <= 1)
_BELOW_ONE: _Bounds = ("a number from 0 up to, but not including, 1", lambda x: 0 <= x < 1)


def _number(owner: object, name: str, value: object, bounds: _Bounds) -> float:
    """Return an argument of `owner` as a float, or refuse it."""
    accepted, holds = bounds
    message = f"{type(owner).__name__}: {name} is {value!r}, but must be {accepted}"
    if not isinstance(value, numbers.Real):
        raise ArgumentTypeError(message)
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if not (math.isfinite(number) and holds(number)):
        raise ArgumentValueError(message)
    return number


def _flag(owner: object, name: str, value: object) -> bool:
    if value not in (True, False, None):
        raise ArgumentTypeError(
            f"{type(owner).__name__}: {name} is {value!r}, but must be True or False"
        )
    return bool(value)


class L2Regularization:
    """Weight decay at `rate` for every parameter that has no `l2_rate` of its own."""

    def __init__(self, rate: float) -> None:
        self.rate = _number(self, "rate", rate, _NOT_NEGATIVE)

    def __repr__(self) -> str:
        return as_call(self)


class ModelAverage:
    """Make `save_parameter_to_tar` write the mean of the parameters over recent batches.

    The window is `average_window` times the batches trained so far, and at most
    `max_average_window` batches (by default, one pass). `do_average_in_cpu` has no effect.
    """

    def __init__(
        self,
        average_window: float,
        max_average_window: int | None = None,
        do_average_in_cpu: bool = False,
    ) -> None:
        self.average_window = _number(self, "average_window", average_window, _ANY)
        self.max_average_window = (
            None
            if max_average_window is None
            else int(_number(self, "max_average_window", max_average_window, _NOT_NEGATIVE))
        )
        self.do_average_in_cpu = do_average_in_cpu

    def __repr__(self) -> str:
        return as_call(self)


class Optimizer:
    """The settings that all optimizers take as keywords. By itself, plain gradient descent.

    Gradients are summed over a batch, not averaged. An optimizer holds only settings; the state of
    a training run belongs to its trainer.

    Args:
        learning_rate: The rate before the schedule and a parameter's own factor.
        learning_rate_decay_a: The first number of a named schedule.
        learning_rate_decay_b: The second number of a named schedule.
        learning_rate_schedule: 'constant', 'poly', 'caffe_poly', 'exp', 'discexp', 'linear',
            'manual' or 'pass_manual'; or a function from the batch's number in this call of
            `train`, counted from 0, to the learning rate itself.
        learning_rate_args: For the manual schedules, "end:factor,end:factor,...".
        learning_method: Another optimizer, whose update rule is used with these settings.
        regularization: An `L2Regularization`, or a list of them of which the last counts.
        is_async: With parameter servers, no trainer waits for another. It has no other effect.
        model_average: A `ModelAverage`.
        gradient_clipping_threshold: Clamps each element of the gradients to this magnitude.
        batch_size: Has no effect; the reader decides.
        clip_norm: Scales all gradients down together so that their joint L2 norm is at most this.
        async_lagged_grad_discard_ratio: Servers drop an asynchronous gradient that is this many
            steps for each trainer out of date (by default 1.5).
        num_batches_per_send_parameter: Send servers the gradients of so many batches as one step.
        num_batches_per_get_parameter: Fetch the dense values from servers after so many batches.
    """

    def __init__(
        self,
        learning_rate: float = 1e-3,
        learning_rate_decay_a: float = 0.0,
        learning_rate_decay_b: float = 0.0,
        learning_rate_schedule: str | Callable[[int], float] = "poly",
        learning_rate_args: str = "",
        learning_method: "Optimizer | None" = None,
        regularization: L2Regularization | Sequence[L2Regularization] | None = None,
        is_async: bool = False,
        model_average: ModelAverage | None = None,
        gradient_clipping_threshold: float | None = None,
        batch_size: int | None = None,
        *,
        clip_norm: float | None = None,
        async_lagged_grad_discard_ratio: float | None = None,
        num_batches_per_send_parameter: int | None = None,
        num_batches_per_get_parameter: int | None = None,
        **kwargs: object,
    ) -> None:
        if kwargs:
            keyword = next(iter(kwargs))
            hint = "; only Momentum takes it" if keyword == "momentum" else ""
            raise ArgumentTypeError(
                f"{type(self).__name__} got an unexpected keyword argument {keyword!r}{hint}"
            )
        self._rule = self._rule_of(learning_method)
        self._rate_function: Callable[[int], float] | None = (
            learning_rate_schedule if callable(learning_rate_schedule) else None
        )
        self._common: _Settings = {
            "learning_rate": _number(self, "learning_rate", learning_rate, _NOT_NEGATIVE),
            "l2_rate": self._l2_rate(regularization),
            "is_async": bool(is_async),
            **self._schedule(
                learning_rate_schedule,
                learning_rate_decay_a,
                learning_rate_decay_b,
                learning_rate_args,
            ),
            **self._averaging(model_average),
        }
        if gradient_clipping_threshold is not None:
            name = "gradient_clipping_threshold"
            self._common[name] = _number(self, name, gradient_clipping_threshold, _ANY)
        if clip_norm is not None:
            self._common["clip_norm"] = _number(self, "clip_norm", clip_norm, _POSITIVE)
        for name, value, bounds in (
            ("async_lagged_grad_discard_ratio", async_lagged_grad_discard_ratio, _NOT_NEGATIVE),
            ("num_batches_per_send_parameter", num_batches_per_send_parameter, _COUNT),
            ("num_batches_per_get_parameter", num_batches_per_get_parameter, _COUNT),
        ):
            if value is not None:
                self._common[name] = _number(self, name, value, bounds)

    def __repr__(self) -> str:
        settings = self._settings()
        # Unless it decays, the default schedule is a constant.
        if settings["learning_rate_schedule"] == "poly" and not settings["learning_rate_decay_a"]:
            del settings["learning_rate_schedule"]
        if type(self) is not Optimizer:
            del settings["method"]
        shown = (f"{k}={v!r}" for k, v in settings.items() if v or k == "learning_rate")
        return f"<{type(self).__name__}: {', '.join(shown)}>"

    def create_local_updater(self) -> ParameterUpdater:
        """Return an updater with these settings, for a training loop written with `py_paddle`."""
        return ParameterUpdater(self._settings(), self._rate_function)

    def enable_types(self) -> list[int]:
        """Return the `paramTypes` for `py_paddle`'s `GradientMachine.createFromConfigProto`."""
        return [PARAMETER_VALUE, PARAMETER_GRADIENT, PARAMETER_MOMENTUM]

    def _settings(self) -> _Settings:
        """Return all settings as the flat dict that the engine reads."""
        return {**self._common, **self._rule}

    def _rule_of(self, method: object) -> _Settings:
        if method is None:
            return {"method": "momentum"}
        if isinstance(method, Optimizer):
            return dict(method._rule)
        raise ArgumentTypeError(
            f"{type(self).__name__}: learning_method is {method!r}, but must be an optimizer"
        )

    def _use_rule(self, common: Mapping[str, Any], **rule: float | str) -> None:
        """Initialise a subclass from the common keywords and the settings of its own rule."""
        if common.get("learning_method") is not None:
            raise ArgumentTypeError(
                f"{type(self).__name__} is a learning method itself, and takes no learning_method"
            )
        Optimizer.__init__(self, **common)
        self._rule = dict(rule)

    def _l2_rate(self, regularization: object) -> float:
        items = regularization if isinstance(regularization, list | tuple) else [regularization]
        rate = 0.0
        for item in items:
            if isinstance(item, L2Regularization):
                rate = item.rate
            elif item is not None:
                raise ArgumentTypeError(
                    f"{type(self).__name__}: regularization holds {item!r}, but must be "
                    "L2Regularization(rate) or a list of them"
                )
        return rate

    def _averaging(self, average: object) -> _Settings:
        if average is None:
            return {}
        if not isinstance(average, ModelAverage):
            raise ArgumentTypeError(
                f"{type(self).__name__}: model_average is {average!r}, but must be a ModelAverage"
            )
        settings: _Settings = {"average_window": average.average_window}
        if average.max_average_window is not None:
            settings["max_average_window"] = float(average.max_average_window)
        return settings

    def _schedule(self, name: object, a: object, b: object, segments: object) -> _Settings:
        if not callable(name) and name not in _SCHEDULES:
            error = ArgumentValueError if isinstance(name, str) else ArgumentTypeError
            raise error(
                f"{type(self).__name__}: learning_rate_schedule is {name!r}, but must be a "
                f"function of the batch number or one of {', '.join(_SCHEDULES)}"
            )
        bounds_a, bounds_b = _ANY, _ANY
        if name == "caffe_poly":
            bounds_a = _POSITIVE
        elif name in ("exp", "discexp"):
            bounds_a, bounds_b = _NOT_NEGATIVE, _POSITIVE
        settings: _Settings = {
            "learning_rate_schedule": "function" if callable(name) else str(name),
            "learning_rate_decay_a": _number(self, "learning_rate_decay_a", a, bounds_a),
            "learning_rate_decay_b": _number(self, "learning_rate_decay_b", b, bounds_b),
        }
        if name in ("manual", "pass_manual"):
            settings["schedule_ends"], settings["schedule_factors"] = self._segments(segments)
        elif segments:
            settings["learning_rate_args"] = str(segments)
        return settings

    def _segments(self, text: object) -> tuple[list[float], list[float]]:
        try:
            pairs = [piece.split(":") for piece in str(text).split(",") if piece.strip()]
            ends = [float(end) for end, _ in pairs]
            factors = [float(factor) for _, factor in pairs]
        except ValueError:
            ends, factors = [], []
        if not ends or not all(0 <= number < math.inf for number in ends + factors):
            raise ArgumentValueError(
                f"{type(self).__name__}: learning_rate_args is {text!r}, but a manual schedule "
                "needs pairs of end and factor, such as '1000:1.0,5000:0.1'"
            )
        return ends, factors


class Momentum(Optimizer):
    """Gradient descent with a velocity that keeps the share `momentum` of itself at each step.

        v = momentum * v - rate * (g + l2_rate * w);  w += v

    With `sparse`, a row of a `sparse_update` parameter makes up the steps that it missed when it is
    next used. Other keywords are those of `Optimizer`.
    """

    def __init__(
        self, momentum: float | None = None, sparse: bool = False, **kwargs: "Unpack[Keywords]"
    ) -> None:
        self._use_rule(
            kwargs,
            method="momentum",
            momentum=0.0 if momentum is None else _number(self, "momentum", momentum, _UP_TO_ONE),
            sparse=_flag(self, "sparse", sparse),
        )


def _betas(owner: object, beta1: float, beta2: float) -> dict[str, float]:
    return {
        "beta1": _number(owner, "beta1", beta1, _BELOW_ONE),
        "beta2": _number(owner, "beta2", beta2, _BELOW_ONE),
    }


def _running_mean(owner: object, rho: float, epsilon: float) -> dict[str, float]:
    return {
        "rho": _number(owner, "rho", rho, _UP_TO_ONE),
        "epsilon": _number(owner, "epsilon", epsilon, _POSITIVE),
    }


class Adam(Optimizer):
    """Steps by the running mean of the gradient over the root of that of its square.

        f = beta1 * f + (1 - beta1) * g;  s = beta2 * s + (1 - beta2) * g * g
        w -= rate * sqrt(1 - beta2 ** t) / (1 - beta1 ** t) * f / (sqrt(s) + epsilon)

    L2 regularisation has no effect; see `AdamW`. With `lazy`, only the rows in the batch of a
    `sparse_update` parameter are updated. Other keywords are those of `Optimizer`.
    """

    def __init__(
        self,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        *,
        lazy: bool = False,
        **kwargs: "Unpack[Keywords]",
    ) -> None:
        self._use_rule(
            kwargs,
            method="adam",
            epsilon=_number(self, "epsilon", epsilon, _POSITIVE),
            lazy=_flag(self, "lazy", lazy),
            **_betas(self, beta1, beta2),
        )


class AdamW(Optimizer):
    """`Adam` that also multiplies the weights by 1 - learning rate * `weight_decay` at each step.

    Of a `sparse_update` parameter, only the rows in the batch are updated and decayed. Other
    keywords are those of `Optimizer`.
    """

    def __init__(
        self,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        weight_decay: float = 0.01,
        **kwargs: "Unpack[Keywords]",
    ) -> None:
        self._use_rule(
            kwargs,
            method="adamw",
            epsilon=_number(self, "epsilon", epsilon, _POSITIVE),
            weight_decay=_number(self, "weight_decay", weight_decay, _NOT_NEGATIVE),
            **_betas(self, beta1, beta2),
        )


class Adamax(Optimizer):
    """Steps by the running mean of the gradient over its decaying largest magnitude.

        f = beta1 * f + (1 - beta1) * g;  s = max(beta2 * s, abs(g))
        w -= rate / (1 - beta1 ** t) * f / s

    L2 regularisation and named schedules have no effect. Other keywords are those of `Optimizer`.
    """

    def __init__(
        self, beta1: float = 0.9, beta2: float = 0.999, **kwargs: "Unpack[Keywords]"
    ) -> None:
        self._use_rule(kwargs, method="adamax", **_betas(self, beta1, beta2))


class AdaGrad(Optimizer):
    """Divides the gradient by the root of the sum of all its squares so far.

        s += g * g;  w -= rate * g / sqrt(s + 1e-6)

    Named schedules have no effect. The keywords are those of `Optimizer`.
    """

    def __init__(self, **kwargs: "Unpack[Keywords]") -> None:
        self._use_rule(kwargs, method="adagrad")


class DecayedAdaGrad(Optimizer):
    """Divides the gradient by the root of the running mean of its square.

        s = rho * s + (1 - rho) * g * g;  w -= rate * g / sqrt(s + epsilon)

    Other keywords are those of `Optimizer`.
    """

    def __init__(
        self, rho: float = 0.95, epsilon: float = 1e-6, **kwargs: "Unpack[Keywords]"
    ) -> None:
        self._use_rule(kwargs, method="decayed_adagrad", **_running_mean(self, rho, epsilon))


class AdaDelta(Optimizer):
    """Scales the gradient by the ratio of recent steps to recent gradients.

        s = rho * s + (1 - rho) * g * g;  d = g * sqrt((f + epsilon) / (s + epsilon))
        f = rho * f + (1 - rho) * d * d;  w -= rate * d

    The step is multiplied by `learning_rate` too, so pass 1.0 for the published method. Other
    keywords are those of `Optimizer`.
    """

    def __init__(
        self, rho: float = 0.95, epsilon: float = 1e-6, **kwargs: "Unpack[Keywords]"
    ) -> None:
        self._use_rule(kwargs, method="adadelta", **_running_mean(self, rho, epsilon))


class RMSProp(Optimizer):
    """Divides the gradient by its running standard deviation (the centred form).

        s = rho * s + (1 - rho) * g * g;  f = rho * f + (1 - rho) * g
        w -= rate * g / sqrt(s - f * f + epsilon)

    Other keywords are those of `Optimizer`.
    """

    def __init__(
        self, rho: float = 0.95, epsilon: float = 1e-6, **kwargs: "Unpack[Keywords]"
    ) -> None:
        self._use_rule(kwargs, method="rmsprop", **_running_mean(self, rho, epsilon))


spell_out(Optimizer.__subclasses__(), Optimizer)
