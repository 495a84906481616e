"""Update rules. A run clips the gradient, adds the regulariser's term, and then updates."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from sampan._errors import ModelTypeError
from sampan.legacy.fluid import unique_name
from sampan.legacy.fluid._average import ModelAverage
from sampan.legacy.fluid._coverage import missing_names, require_defaults
from sampan.legacy.fluid._helper import LayerHelper, persistable
from sampan.legacy.fluid._operator import Operator, Role
from sampan.legacy.fluid.backward import append_backward
from sampan.legacy.fluid.clip import clipped
from sampan.legacy.fluid.framework import (
    Parameter,
    Program,
    Variable,
    default_main_program,
    program_guard,
)
from sampan.legacy.fluid.initializer import Constant

__all__ = [
    "SGD",
    "Adadelta",
    "AdadeltaOptimizer",
    "Adagrad",
    "AdagradOptimizer",
    "Adam",
    "AdamOptimizer",
    "ModelAverage",
    "Momentum",
    "MomentumOptimizer",
    "Optimizer",
    "RMSProp",
    "RMSPropOptimizer",
    "SGDOptimizer",
]

_Pairs = list[tuple[Parameter, Variable]]


class Optimizer:
    """What all rules share. Their state is persistable, under the names PARAMETER_STATE_0."""

    _TYPE: ClassVar[str]

    def __init__(
        self,
        learning_rate: float | Variable,
        parameter_list: Iterable[Any] | None = None,
        regularization: Any = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        if not isinstance(learning_rate, Variable | numbers.Real):
            raise ModelTypeError(
                f"learning_rate must be a number or a Variable, not {learning_rate!r:.80}"
            )
        if hasattr(parameter_list, "regularization_coeff"):  # its place before release 1.7
            parameter_list, regularization = None, parameter_list
        self.regularization, self._grad_clip = regularization, grad_clip
        self._learning_rate, self._parameter_list = learning_rate, parameter_list
        self._prefix = f"{name}_" if name else ""
        self._attrs: dict[str, Any] = {}
        self._rates: dict[Program, Variable] = {}

    def minimize(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: Iterable[Any] | None = None,
        no_grad_set: Iterable[Any] | None = None,
    ) -> tuple[list[Operator], _Pairs]:
        """Make each run of the loss's program train. Return the update ops, and the gradients."""
        pairs = append_backward(loss, parameter_list or self._parameter_list, no_grad_set)
        with program_guard(loss.block.program, startup_program):
            return self.apply_gradients(pairs), pairs

    def apply_gradients(self, params_grads: Sequence[tuple[Parameter, Variable]]) -> list[Operator]:
        """Append the ops that update each parameter from its gradient."""
        program = default_main_program()
        with program.in_role(Role.CLIP):
            gradients = clipped(params_grads, self._grad_clip)
        looked_up = (
            op for block in program.blocks for op in block.ops if op.attrs.get("is_sparse")
        )
        sparse = {name for op in looked_up for name in op.input("W")}
        updates = []
        for parameter, own in params_grads:
            with program.in_role(Role.UPDATE, parameter.name):
                gradient = plain = gradients[parameter.name]
                if regularizer := parameter.regularizer or self.regularization:
                    gradient = regularizer(parameter, plain)
                skips = gradient is plain and self._skips_rows(parameter.name in sparse)
                updates.append(self._update(parameter, gradient, own if skips else None))
        return updates

    def _global_learning_rate(self, program: Program | None = None) -> Variable:
        """Return the variable of the rate. Programs fetch it by this name."""
        program = program or default_main_program()
        if isinstance(self._learning_rate, Variable):
            return self._learning_rate
        if program not in self._rates:
            name = unique_name.generate("learning_rate")
            self._rates[program] = persistable(name, [1], "float32", Constant(self._learning_rate))
        return self._rates[program]

    def _update(
        self, parameter: Parameter, gradient: Variable, touched: Variable | None
    ) -> Operator:
        rate = self._global_learning_rate()
        if (own := parameter.optimize_attr["learning_rate"]) != 1:
            rate = LayerHelper("parameter_rate").op("scale", {"X": rate}, scale=float(own))
        state = {"Param": parameter, **self._state(parameter)}
        inputs = {**state, "Grad": gradient, "LearningRate": rate, "Touched": touched}
        outputs = {f"{slot}Out": var for slot, var in state.items()}
        return (
            default_main_program()
            .global_block()
            .append_op(self._TYPE, inputs, outputs, self._attrs)
        )

    def _skips_rows(self, is_sparse: bool) -> bool:
        """Tell whether the rows of a table that have no gradient stay as they are."""
        return False

    def _state(self, parameter: Parameter) -> dict[str, Variable]:
        """Declare a parameter's state, by the op's slot."""
        return {}

    def _add(
        self, parameter: Parameter, key: str, first: float = 0, is_number: bool = False
    ) -> Variable:
        name = unique_name.generate(f"{self._prefix}{parameter.name}_{key}")
        return persistable(
            name, [1] if is_number else parameter.shape, parameter.dtype, Constant(first)
        )


class SGD(Optimizer):
    """w -= rate * g."""

    _TYPE = "sgd"

    def _skips_rows(self, is_sparse: bool) -> bool:
        return True


class Momentum(Optimizer):
    """v = momentum * v + g; w -= rate * v, or with Nesterov's form rate * (g + momentum * v)."""

    _TYPE = "momentum"

    def __init__(
        self,
        learning_rate: float | Variable,
        momentum: float,
        parameter_list: Any = None,
        use_nesterov: bool = False,
        **settings: Any,
    ) -> None:
        if isinstance(parameter_list, bool):  # its place before release 1.7
            parameter_list, use_nesterov = None, parameter_list
        super().__init__(learning_rate, parameter_list, **settings)
        self._attrs = {"mu": float(momentum), "use_nesterov": bool(use_nesterov)}

    def _state(self, parameter: Parameter) -> dict[str, Variable]:
        return {"Velocity": self._add(parameter, "velocity")}


class Adagrad(Optimizer):
    """s += g ** 2; w -= rate * g / (sqrt(s) + epsilon)."""

    _TYPE = "adagrad"

    def __init__(
        self,
        learning_rate: float | Variable,
        epsilon: float = 1e-6,
        initial_accumulator_value: float = 0.0,
        **settings: Any,
    ) -> None:
        super().__init__(learning_rate, **settings)
        self._attrs, self._first = {"epsilon": float(epsilon)}, initial_accumulator_value

    def _skips_rows(self, is_sparse: bool) -> bool:
        return True

    def _state(self, parameter: Parameter) -> dict[str, Variable]:
        return {"Moment": self._add(parameter, "moment", self._first)}


class Adam(Optimizer):
    """Adam. In `lazy_mode`, the rows of a sparse table that a batch does not read are skipped."""

    _TYPE = "adam"

    def __init__(
        self,
        learning_rate: float | Variable = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        lazy_mode: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__(learning_rate, **settings)
        self._attrs = {"beta1": float(beta1), "beta2": float(beta2), "epsilon": float(epsilon)}
        self._is_lazy = lazy_mode

    def _skips_rows(self, is_sparse: bool) -> bool:
        return self._is_lazy and is_sparse

    def _state(self, parameter: Parameter) -> dict[str, Variable]:
        state = {}
        for n in "12":
            state[f"Moment{n}"] = self._add(parameter, f"moment{n}")
            state[f"Beta{n}PowAcc"] = self._add(
                parameter, f"beta{n}_pow_acc", self._attrs[f"beta{n}"], True
            )
        return state


class Adadelta(Optimizer):
    """Fluid's Adadelta, which has no use for its learning rate."""

    _TYPE = "adadelta"

    def __init__(
        self,
        learning_rate: float | Variable,
        epsilon: float = 1e-6,
        rho: float = 0.95,
        **settings: Any,
    ) -> None:
        super().__init__(learning_rate, **settings)
        self._attrs = {"epsilon": float(epsilon), "rho": float(rho)}

    def _state(self, parameter: Parameter) -> dict[str, Variable]:
        return {
            "AvgSquaredGrad": self._add(parameter, "_avg_squared_grad"),
            "AvgSquaredUpdate": self._add(parameter, "_avg_squared_update"),
        }


class RMSProp(Optimizer):
    """s = rho * s + (1 - rho) * g ** 2; v = momentum * v + rate * g / sqrt(s + epsilon); w -= v."""

    _TYPE = "rmsprop"

    def __init__(
        self,
        learning_rate: float | Variable,
        rho: float = 0.95,
        epsilon: float = 1e-6,
        momentum: float = 0.0,
        centered: bool = False,
        **settings: Any,
    ) -> None:
        require_defaults("RMSProp", centered=centered)
        super().__init__(learning_rate, **settings)
        self._attrs = {"rho": float(rho), "epsilon": float(epsilon), "mu": float(momentum)}

    def _state(self, parameter: Parameter) -> dict[str, Variable]:
        self._add(parameter, "mean_grad")  # unused, but part of the original's checkpoints
        return {
            "MeanSquare": self._add(parameter, "mean_square"),
            "Momentum": self._add(parameter, "momentum"),
        }


SGDOptimizer, MomentumOptimizer, AdagradOptimizer = SGD, Momentum, Adagrad
AdamOptimizer, AdadeltaOptimizer, RMSPropOptimizer = Adam, Adadelta, RMSProp

__getattr__ = missing_names(__name__)
