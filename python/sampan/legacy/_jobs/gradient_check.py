"""The `checkgrad` job."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan._graph.kinds import require_costs
from sampan._runtime import flags as _flags
from sampan._runtime.network import REAL, value_of
from sampan.legacy._config.result import TrainerConfig
from sampan.legacy._jobs import log
from sampan.legacy._jobs.data import Data
from sampan.legacy._jobs.flags import Flags
from sampan.legacy._jobs.model import sum_of
from sampan.legacy._jobs.session import Session

_TOLERANCE = 0.01


def check(config: TrainerConfig, flags: Flags) -> None:
    """Compare each parameter's gradient on one batch with a central difference."""
    session = Session(config, flags)
    data = Data(config, is_train=True)
    session.initialize()
    with data.batches() as batches:
        batch, _ = data.first_of(batches)
    stepper, model, values = session.stepper, session.model, session.values
    require_costs(model.objective, model.outputs)
    factors = {
        name: model.network.layers[name]["attrs"].get("coeff", 1.0) for name in model.objective
    }

    # Nothing is committed, so each run draws the same random numbers.
    def cost_at(name: str, point: NDArray[Any]) -> float:
        values.set(name, value_of(point))
        return sum_of(stepper.forward(batch, True, 0, 0), factors)

    step = stepper.forward(batch, True, 0, 0)
    stepper.backward(step)
    cost, gradients = sum_of(step, factors), step.gradients()
    log.info(f"original cost={cost:g}")
    change = (abs(cost) or 1.0) * flags.checkgrad_eps
    rng = np.random.default_rng(_flags.seed())
    for name, size in model.trained().items():
        original = values.value(name).items()
        gradient = gradients[name].items().astype(float) if name in gradients else np.zeros(size)
        log.info(f"{name:20} {_compare(partial(cost_at, name), original, gradient, change, rng)}")
        values.set(name, value_of(original))


def _compare(
    cost_at: Callable[[NDArray[Any]], float],
    point: NDArray[Any],
    gradient: NDArray[Any],
    change: float,
    rng: np.random.Generator,
) -> str:
    # A purely random direction is almost level, and would need a step too long to be linear.
    direction = rng.uniform(-1, 1, point.size)
    step = change
    if norm := float(np.linalg.norm(gradient)):
        direction = gradient / norm + direction / (2 * np.linalg.norm(direction))
        step = change / float(gradient @ direction)
    above, below = ((point + sign * step * direction).astype(REAL) for sign in (1, -1))
    cost1, cost2 = cost_at(above), cost_at(below)
    true, analytic = (cost1 - cost2) / 2, float(gradient @ (above - below)) / 2
    diff = (true + 1e-20) / (analytic + 1e-20) - 1
    return (
        f"step={step:<14g} cost1={cost1:<9g} cost2={cost2:<9g} true_delta={true:<14g} "
        f"analytic_delta={analytic:<14g} diff={diff:g}{'' if abs(diff) <= _TOLERANCE else ' ***'}"
    )
