"""Averaging the parameters over the latest steps."""

import contextlib
from collections.abc import Iterator
from typing import Any

from sampan.legacy.fluid import unique_name
from sampan.legacy.fluid._helper import LayerHelper, persistable
from sampan.legacy.fluid._operator import Role
from sampan.legacy.fluid._run.value import Value
from sampan.legacy.fluid.executor import Executor, global_scope
from sampan.legacy.fluid.framework import Program, Variable, default_main_program, program_guard
from sampan.legacy.fluid.initializer import Constant
from sampan.legacy.fluid.layers import control_flow, tensor


class ModelAverage:
    """Adds each step's parameters to a window, which replaces the window before when it is full.

    At step n it is full with at least `min_average_window` values, and at least the lesser of
    `max_average_window` and n * `average_window_rate`. Make it after `minimize`.
    """

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        # The releases of early 2018 also took the result of `minimize`, in first or second place.
        settings.pop("params_grads", None)
        self._append_ops(*(x for x in arguments if not isinstance(x, list)), **settings)
        self._trained: dict[str, Value] = {}

    def _append_ops(
        self,
        average_window_rate: float,
        min_average_window: int = 10000,
        max_average_window: int = 10000,
        regularization: Any = None,
        name: str | None = None,
    ) -> None:
        program, helper = default_main_program(), LayerHelper("model_average", name)
        self._parameters = [x for x in program.all_parameters() if x.do_model_average]

        def state(stem: str, shape: tuple[int, ...] = (1,), dtype: Any = "int64") -> Variable:
            return persistable(unique_name.generate(stem), shape, dtype, Constant())

        self._counts = [state(f"{helper.name}_{key}") for key in ("count", "old_count")]
        updates = state(f"{helper.name}_updates")
        windows = [
            [state(f"{x.name}_{key}", x.shape, x.dtype) for key in ("window_sum", "old_window_sum")]
            for x in self._parameters
        ]
        with program.in_role(Role.AVERAGE):
            for parameter, (window, _) in zip(self._parameters, windows, strict=True):
                helper.op("sum", {"X": [window, parameter]}, window)
            is_full = helper.result(shape=[1], dtype="bool")
            helper.block.append_op(
                "average_window",
                {
                    "Count": self._counts[0],
                    "OldCount": self._counts[1],
                    "Updates": control_flow.increment(updates),
                },
                {"CountOut": self._counts[0], "OldCountOut": self._counts[1], "Full": is_full},
                {
                    "rate": float(average_window_rate),
                    "least": int(min_average_window),
                    "most": int(max_average_window),
                },
            )
            with control_flow.Switch().case(is_full):
                for window, old_window in windows:
                    tensor.assign(window, old_window)
                    tensor.fill_constant(window.shape, window.dtype, 0, out=window)

        self._averaging = Program()
        with program_guard(self._averaging), unique_name.guard():
            own, op = self._averaging.global_block().add, LayerHelper("average").op
            steps = tensor.cast(op("sum", {"X": list(map(own, self._counts))}), "float32")
            for parameter, pair in zip(self._parameters, windows, strict=True):
                total = op("sum", {"X": list(map(own, pair))})
                op("elementwise_div", {"X": total, "Y": steps}, own(parameter))

    @contextlib.contextmanager
    def apply(self, executor: Executor, need_restore: bool = True) -> Iterator[None]:
        """Inside the block, each parameter is its mean over both windows, if any step was taken."""
        values = global_scope().values
        self._trained = {x.name: values[x.name] for x in self._parameters if x.name in values}
        if any(var.name not in values or values[var.name].item() for var in self._counts):
            executor.run(self._averaging)
        try:
            yield
        finally:
            if need_restore:
                self.restore(executor)

    def restore(self, executor: Executor) -> None:
        """Put back the parameters that `apply` replaced."""
        global_scope().commit(self._trained)
        self._trained = {}
