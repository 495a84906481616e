"""Compares the engine's gradients with finite differences, in the double build.

A test takes the fixture `case`, makes inputs with the methods of `engine_case.Case`, and checks:

    def test_scaling(case):
        case.check(layer.scaling(case.values(3, SEQUENCES), case.values(1, SEQUENCES)))
"""

import numpy as np
import pytest

import sampan
from engine_case import Case, Stepper, assert_close, assert_same_results, loss_of
from sampan import _core

STEP = 1e-6
DIRECTIONS = 12  # for each parameter


class GradientCase(Case):
    def check(self, *outputs, **options):
        """Check a cost made from these layers. The options are those of `check_cost`."""
        self.check_cost(*map(loss_of, outputs), **options)

    def check_cost(self, *costs, coeff=1.0, values=None, unchecked=(), tolerance=1e-6):
        """Check the gradient of every parameter that is not static, with the passes on and off.

        Args:
            coeff: The costs' own `coeff`, which scales their gradient but not their value.
            values: Arrays by parameter name, in place of random ones.
            unchecked: Names of parameters whose gradient is by design not the derivative.
        """
        parameters = self.parameters(list(costs))
        for name, value in (values or {}).items():
            parameters[name] = np.reshape(value, parameters.get_shape(name))
        stepper = Stepper(self, list(costs), parameters)
        result = stepper.step()
        reference = Stepper(self, list(costs), parameters, passes_off="all").step()
        assert_same_results(result, reference, 1e-10, "with the passes on and off")
        assert any(gradient.any() for gradient in result.gradients.values()), "all are zero"
        for name, gradient in result.gradients.items():
            if name in unchecked or parameters.__param_conf__[name].is_static:
                continue
            directions = self._directions(gradient.size)
            numeric_gradients = np.array(
                [_directional_derivative(stepper, name, direction) for direction in directions]
            )
            noise = abs(result.cost) * 1e-14 / STEP
            assert_close(directions @ gradient, coeff * numeric_gradients, tolerance + noise, name)

    def _directions(self, size):
        if size <= DIRECTIONS:
            return np.eye(size)
        return self.random.normal(size=(DIRECTIONS, size)) / np.sqrt(size)


def _directional_derivative(stepper, name, direction):
    start = stepper.parameters[name]
    costs = []
    for sign in (1, -1):
        stepper.parameters[name] = start + sign * STEP * direction.reshape(start.shape)
        costs.append(stepper.cost())
    stepper.parameters[name] = start
    return (costs[0] - costs[1]) / (2 * STEP)


@pytest.fixture
def case():
    assert _core.real_bytes == 8, "these tests need the double build: make test-gradients"
    sampan.init(seed=1, threads=0)
    with sampan.scope():
        yield GradientCase()
