"""Update rules, with their schedules, regularisation, clipping and averaging."""

from typing import TYPE_CHECKING

from sampan.optimizer._checks import first_is_no_rate
from sampan.optimizer._settings import (
    Keywords,
    L2Regularization,
    ModelAverage,
    Optimizer,
    spell_out,
)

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


class Momentum(Optimizer):
    """Gradient descent with a velocity that keeps the share `momentum` of itself at each step.

        v = momentum * v - rate * (g + l2_rate * w);  w += v

    With `sparse`, a row of a `sparse_update` parameter makes up the steps that it missed when it is
    next used. Other keywords are those of `Optimizer`.
    """

    @first_is_no_rate
    def __init__(
        self, momentum: float | None = None, sparse: bool = False, **kwargs: "Unpack[Keywords]"
    ) -> None:
        momentum = 0.0 if momentum is None else momentum
        self._use_rule(kwargs, "momentum", momentum=momentum, sparse=sparse)


class Adam(Optimizer):
    """Steps by the running mean of the gradient over the root of that of its square.

        f = beta1 * f + (1 - beta1) * g;  s = beta2 * s + (1 - beta2) * g * g
        w -= rate * sqrt(1 - beta2 ** t) / (1 - beta1 ** t) * f / (sqrt(s) + epsilon)

    L2 regularisation adds l2_rate * w to g; see also `AdamW`. With `lazy`, only the rows in the
    batch of a `sparse_update` parameter are updated. Other keywords are those of `Optimizer`.
    """

    @first_is_no_rate
    def __init__(
        self,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        *,
        lazy: bool = False,
        **kwargs: "Unpack[Keywords]",
    ) -> None:
        self._use_rule(kwargs, "adam", epsilon=epsilon, lazy=lazy, beta1=beta1, beta2=beta2)


class AdamW(Optimizer):
    """`Adam` that also multiplies the weights by 1 - learning rate * `weight_decay` at each step.

    Of a `sparse_update` parameter, only the rows in the batch are updated and decayed. Other
    keywords are those of `Optimizer`.
    """

    @first_is_no_rate
    def __init__(
        self,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        weight_decay: float = 0.01,
        **kwargs: "Unpack[Keywords]",
    ) -> None:
        self._use_rule(
            kwargs, "adamw", epsilon=epsilon, weight_decay=weight_decay, beta1=beta1, beta2=beta2
        )


class Adamax(Optimizer):
    """Steps by the running mean of the gradient over its decaying largest magnitude.

        f = beta1 * f + (1 - beta1) * g;  s = max(beta2 * s, abs(g))
        w -= rate / (1 - beta1 ** t) * f / s

    L2 regularisation adds l2_rate * w to g. Other keywords are those of `Optimizer`.
    """

    @first_is_no_rate
    def __init__(
        self, beta1: float = 0.9, beta2: float = 0.999, **kwargs: "Unpack[Keywords]"
    ) -> None:
        self._use_rule(kwargs, "adamax", beta1=beta1, beta2=beta2)


class AdaGrad(Optimizer):
    """Divides the gradient by the root of the sum of all its squares so far.

        s += g * g;  w -= rate * g / sqrt(s + epsilon)

    `epsilon` is by default 1e-6. A value near 1 keeps the steps of rare sparse features small, as
    other frameworks' initial accumulator does. Other keywords are those of `Optimizer`.
    """

    def __init__(self, *, epsilon: float | None = None, **kwargs: "Unpack[Keywords]") -> None:
        self._use_rule(kwargs, "adagrad", **({} if epsilon is None else {"epsilon": epsilon}))


class DecayedAdaGrad(Optimizer):
    """Divides the gradient by the root of the running mean of its square.

        s = rho * s + (1 - rho) * g * g;  w -= rate * g / sqrt(s + epsilon)

    Other keywords are those of `Optimizer`.
    """

    @first_is_no_rate
    def __init__(
        self, rho: float = 0.95, epsilon: float = 1e-6, **kwargs: "Unpack[Keywords]"
    ) -> None:
        self._use_rule(kwargs, "decayed_adagrad", rho=rho, epsilon=epsilon)


class AdaDelta(Optimizer):
    """Scales the gradient by the ratio of recent steps to recent gradients.

        s = rho * s + (1 - rho) * g * g;  d = g * sqrt((f + epsilon) / (s + epsilon))
        f = rho * f + (1 - rho) * d * d;  w -= rate * d

    The step is multiplied by `learning_rate` too, so pass 1.0 for the published method. Other
    keywords are those of `Optimizer`.
    """

    @first_is_no_rate
    def __init__(
        self, rho: float = 0.95, epsilon: float = 1e-6, **kwargs: "Unpack[Keywords]"
    ) -> None:
        self._use_rule(kwargs, "adadelta", rho=rho, epsilon=epsilon)


class RMSProp(Optimizer):
    """Divides the gradient by its running standard deviation (the centred form).

        s = rho * s + (1 - rho) * g * g;  f = rho * f + (1 - rho) * g
        w -= rate * g / sqrt(s - f * f + epsilon)

    Other keywords are those of `Optimizer`.
    """

    @first_is_no_rate
    def __init__(
        self, rho: float = 0.95, epsilon: float = 1e-6, **kwargs: "Unpack[Keywords]"
    ) -> None:
        self._use_rule(kwargs, "rmsprop", rho=rho, epsilon=epsilon)


spell_out(Optimizer.__subclasses__(), Optimizer)
