"""Metrics whose sums live in the scope."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan.legacy.fluid import unique_name
from sampan.legacy.fluid._coverage import missing_names
from sampan.legacy.fluid._helper import persistable
from sampan.legacy.fluid._operator import Role
from sampan.legacy.fluid.executor import Executor
from sampan.legacy.fluid.framework import Program, Variable, default_main_program
from sampan.legacy.fluid.initializer import Constant
from sampan.legacy.fluid.layers import _axes, _costs, control_flow, tensor

__all__ = ["EditDistance"]


class EditDistance:
    """Every run adds its edit distances, each over the label's length, until `reset`.

    Attributes:
        metrics: The batch's sum of distances, and its count of wrong samples.
        states: The sums of distances, of samples, and of wrong samples.
    """

    def __init__(
        self, input: Variable, label: Variable, ignored_tokens: Sequence[int] | None = None
    ) -> None:
        stem = unique_name.generate("edit_distance")
        kinds = {"total_distance": "float32", "seq_num": "int64", "instance_error": "int64"}
        self.states = [
            persistable(f"{unique_name.generate(stem)}_{key}", [1], dtype, Constant())
            for key, dtype in kinds.items()
        ]
        distances, count = _costs.edit_distance(input, label, ignored_tokens=ignored_tokens)
        is_wrong = control_flow.greater_than(distances, tensor.zeros([1], "float32"))
        self.metrics = [
            _axes.reduce_sum(distances),
            _axes.reduce_sum(tensor.cast(is_wrong, "int64")),
        ]
        with default_main_program().in_role(Role.METRIC):
            for state, term in zip(
                self.states, [self.metrics[0], count, self.metrics[1]], strict=True
            ):
                tensor.sums([state, term], out=state)
        self._reset, self._read = Program(), Program()
        for state in self.states:
            self._read.global_block().add(state)
            Constant()(self._reset.global_block().add(state), self._reset.global_block())

    def reset(self, executor: Executor, reset_program: Any = None) -> None:
        """Set the sums to zero."""
        executor.run(self._reset)

    def eval(
        self, executor: Executor, eval_program: Any = None
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the mean distance, and the share of wrong samples."""
        distance, count, wrong = (
            x.astype(np.float32) for x in executor.run(self._read, fetch_list=self.states)
        )
        with np.errstate(invalid="ignore"):
            return distance / count, wrong / count


__getattr__ = missing_names(__name__)
