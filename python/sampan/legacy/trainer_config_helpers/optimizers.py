"""`settings`, and the classes of `sampan.optimizer` with `Optimizer` appended."""

from collections.abc import Sequence
from typing import Any

from sampan import optimizer
from sampan._base.checks import Checks
from sampan.legacy._config import settings as keys
from sampan.legacy._config import state
from sampan.legacy.trainer import config_parser
from sampan.optimizer import L2Regularization, ModelAverage, Optimizer

__all__ = [
    "AdaDeltaOptimizer",
    "AdaGradOptimizer",
    "AdamOptimizer",
    "AdamaxOptimizer",
    "BaseRegularization",
    "BaseSGDOptimizer",
    "DecayedAdaGradOptimizer",
    "L2Regularization",
    "ModelAverage",
    "MomentumOptimizer",
    "Optimizer",
    "RMSPropOptimizer",
    "settings",
]

AdaDeltaOptimizer = optimizer.AdaDelta
AdaGradOptimizer = optimizer.AdaGrad
AdamOptimizer = optimizer.Adam
AdamaxOptimizer = optimizer.Adamax
BaseRegularization = L2Regularization
BaseSGDOptimizer = Optimizer
DecayedAdaGradOptimizer = optimizer.DecayedAdaGrad
MomentumOptimizer = optimizer.Momentum
RMSPropOptimizer = optimizer.RMSProp


def settings(
    batch_size: int,
    learning_rate: float = 1e-3,
    learning_rate_decay_a: float = 0.0,
    learning_rate_decay_b: float = 0.0,
    learning_rate_schedule: str = "poly",
    learning_rate_args: str = "",
    learning_method: Optimizer | None = None,
    regularization: L2Regularization | Sequence[L2Regularization] | None = None,
    is_async: bool = False,
    model_average: ModelAverage | None = None,
    gradient_clipping_threshold: float | None = None,
    **raw: Any,
) -> None:
    """Set the batch size and the optimizer. Other keywords are keys of `Settings`.

    Momentum, regularisation and clipping reach only the parameters made after this call.
    """
    checks = Checks("settings")
    given: dict[str, Any] = {
        "learning_rate": learning_rate,
        "learning_rate_decay_a": learning_rate_decay_a,
        "learning_rate_decay_b": learning_rate_decay_b,
        "learning_rate_schedule": learning_rate_schedule,
        "learning_rate_args": learning_rate_args,
    }
    try:
        whole = Optimizer(
            **given,
            learning_method=learning_method,
            regularization=regularization,
            model_average=model_average,
            gradient_clipping_threshold=gradient_clipping_threshold,
        )
    except (TypeError, ValueError) as error:
        raise checks.error(str(error).removeprefix("Optimizer: ")) from None
    given.update(keys.keys_of(whole), algorithm="async_sgd" if is_async else "sgd")
    if model_average is not None:
        given.update(vars(model_average))
    given.update(raw, batch_size=checks.whole("batch_size", batch_size))
    state.current().settings.update(keys.checked(checks, given))
    flat: dict[str, Any] = whole._settings()
    for key, set_default in (
        ("momentum", config_parser.default_momentum),
        ("l2_rate", config_parser.default_decay_rate),
        ("gradient_clipping_threshold", config_parser.default_gradient_clipping_threshold),
    ):
        if flat.get(key):
            set_default(flat[key])
