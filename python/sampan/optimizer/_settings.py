"""The settings that all update rules share."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

from sampan._base.reprs import as_call
from sampan._errors import ArgumentTypeError, ArgumentValueError
from sampan._swig.buffers import PARAMETER_GRADIENT, PARAMETER_MOMENTUM, PARAMETER_VALUE
from sampan._swig.updater import ParameterUpdater
from sampan.optimizer._checks import Settings, flag, number, schedule


class L2Regularization:
    """Weight decay at `rate` for every parameter that has no `l2_rate` of its own."""

    __module__ = "sampan.optimizer"

    def __init__(self, rate: float) -> None:
        self.rate = number(self, "rate", rate)

    def __repr__(self) -> str:
        return as_call(self)


class ModelAverage:
    """Keep the mean of the parameters over recent batches.

    `Model`, `Parameters.save` and `save_parameter_to_tar` take it in place of the live values.
    The window is `average_window` times the batches trained so far, and at most
    `max_average_window` batches (by default, one pass). `do_average_in_cpu` has no effect.
    """

    __module__ = "sampan.optimizer"

    def __init__(
        self,
        average_window: float,
        max_average_window: int | None = None,
        do_average_in_cpu: bool = False,
    ) -> None:
        self.average_window = number(self, "average_window", average_window)
        self.max_average_window = (
            None
            if max_average_window is None
            else int(number(self, "max_average_window", max_average_window))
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
            'manual' or 'pass_manual'; or a function from the batch's number, counted from 0
            over all calls of `train`, to the learning rate itself.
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

    __module__ = "sampan.optimizer"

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
        self._has_keywords = False  # whether a rule was given any of these, even at its default
        self._rate_function: Callable[[int], float] | None = (
            learning_rate_schedule if callable(learning_rate_schedule) else None
        )
        self._common: Settings = {
            "learning_rate": number(self, "learning_rate", learning_rate),
            "l2_rate": self._l2_rate(regularization),
            "is_async": bool(is_async),
            **schedule(
                self,
                learning_rate_schedule,
                learning_rate_decay_a,
                learning_rate_decay_b,
                learning_rate_args,
            ),
            **self._averaging(model_average),
        }
        for name, value in (
            ("gradient_clipping_threshold", gradient_clipping_threshold),
            ("clip_norm", clip_norm),
            ("async_lagged_grad_discard_ratio", async_lagged_grad_discard_ratio),
            ("num_batches_per_send_parameter", num_batches_per_send_parameter),
            ("num_batches_per_get_parameter", num_batches_per_get_parameter),
        ):
            if value is not None:
                self._common[name] = number(self, name, value)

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

    def _settings(self) -> Settings:
        """Return all settings as the flat dict that the engine reads."""
        return {**self._common, **self._rule}

    def _set_epsilon(self, epsilon: float) -> None:
        self._rule["epsilon"] = epsilon

    def _rule_of(self, method: object) -> Settings:
        if method is None:
            return {"method": "momentum"}
        if isinstance(method, Optimizer):
            if method._has_keywords or method._common != Optimizer()._common:
                raise ArgumentValueError(
                    f"{type(self).__name__}: learning_method is {method!r}, but gives only its "
                    "update rule; pass the other settings beside it"
                )
            return dict(method._rule)
        raise ArgumentTypeError(
            f"{type(self).__name__}: learning_method is {method!r}, but must be an optimizer"
        )

    def _use_rule(self, common: Mapping[str, Any], method: str, **rule: float) -> None:
        """Initialise a subclass from the common keywords and the settings of its own rule."""
        if common.get("learning_method") is not None:
            raise ArgumentTypeError(
                f"{type(self).__name__} is a learning method itself, and takes no learning_method"
            )
        Optimizer.__init__(self, **common)
        self._rule = {"method": method}
        for name, value in rule.items():
            self._rule[name] = (flag if name in ("sparse", "lazy") else number)(self, name, value)
        self._has_keywords = any(value is not None for value in common.values())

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

    def _averaging(self, average: object) -> Settings:
        if average is None:
            return {}
        if not isinstance(average, ModelAverage):
            raise ArgumentTypeError(
                f"{type(self).__name__}: model_average is {average!r}, but must be a ModelAverage"
            )
        settings: Settings = {"average_window": average.average_window}
        if average.max_average_window is not None:
            settings["max_average_window"] = float(average.max_average_window)
        return settings


class Keywords(TypedDict, total=False):
    """What every update rule passes on to `Optimizer`, for editors and type checkers."""

    learning_rate: float
    learning_rate_decay_a: float
    learning_rate_decay_b: float
    learning_rate_schedule: str | Callable[[int], float]
    learning_rate_args: str
    regularization: L2Regularization | Sequence[L2Regularization] | None
    is_async: bool
    model_average: ModelAverage | None
    gradient_clipping_threshold: float | None
    batch_size: int | None
    clip_norm: float | None
    async_lagged_grad_discard_ratio: float | None
    num_batches_per_send_parameter: int | None
    num_batches_per_get_parameter: int | None


def spell_out(rules: Sequence[type], base: type) -> None:
    """For `help` and notebooks: list the keywords of `base` in the signature of each rule."""
    common = [
        argument.replace(kind=argument.KEYWORD_ONLY)
        for name, argument in inspect.signature(base).parameters.items()
        if name in Keywords.__annotations__
    ]
    for rule in rules:
        function = vars(rule)["__init__"]
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        function.__signature__ = signature.replace(parameters=[*own, *common])
