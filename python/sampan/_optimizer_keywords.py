"""The keywords that every optimizer passes on to `Optimizer`, made visible to completion."""

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypedDict

if TYPE_CHECKING:
    from sampan.optimizer import L2Regularization, ModelAverage


class Keywords(TypedDict, total=False):
    """For editors and type checkers."""

    learning_rate: float
    learning_rate_decay_a: float
    learning_rate_decay_b: float
    learning_rate_schedule: str | Callable[[int], float]
    learning_rate_args: str
    regularization: "L2Regularization | Sequence[L2Regularization] | None"
    is_async: bool
    model_average: "ModelAverage | None"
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
