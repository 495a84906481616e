"""Random expressions of operators and `sampan.op`."""

import pytest

import sampan as paddle
from engine_case import SEQUENCES, Stepper, loss_of
from random_expressions import EMPTY, FLAT, RAGGED, RandomExpression
from sampan import layer, op


@pytest.mark.parametrize("batch", [FLAT, RAGGED], ids=["flat", "ragged"])
@pytest.mark.parametrize("seed", range(100))
def test_a_random_expression(case, seed, batch):
    expression = RandomExpression(case, seed, batch)
    used = paddle.parameters.create(expression.output)  # an operand may be drawn and then dropped
    case.check(expression.output, values={name: expression.values[name] for name in used})


@pytest.mark.parametrize("seed", range(30))
def test_an_empty_batch_has_no_gradient(case, seed):
    cost = loss_of(RandomExpression(case, seed, EMPTY).output)
    gradients = Stepper(case, [cost], case.parameters(cost)).step().gradients
    assert not any(gradient.any() for gradient in gradients.values())


@pytest.mark.parametrize(
    "function",
    [
        op.softplus,
        lambda x: op.log(op.softplus(x - 50)),
        lambda x: op.softplus(x + 50),
        lambda x: op.log1p(4 * x * x - 0.5),
        lambda x: op.clip(x, -0.1234, layer.parameter(7)),
    ],
    ids=["softplus", "softplus far below", "softplus far above", "log1p", "clip"],
)
def test_a_composed_function(case, function):
    case.check(function(case.values(7, SEQUENCES)))


def test_functions_of_parameters_alone(case):
    a, b = layer.parameter((2, 3, 4)), layer.parameter((4, 3))
    products = op.concat([a @ b, a @ b[None] @ b.T @ a.transpose(0, 2, 1)], axis=1)
    case.check(case.data(3) * op.softmax(products, axis=0).max(axis=(0, 1)) + (b**2).sum())


def test_matrices_as_the_state_of_a_group(case):
    w = layer.parameter((3, 3))

    def step(x):
        state = layer.memory("state", 6).reshape(-1, 2, 3)
        scores = op.softmax(x @ state.transpose(0, 2, 1), axis=2)
        return layer.addto(op.tanh(op.dropout(state, 0.2) @ w + scores @ x), name="state")

    case.check(layer.recurrent_group(step, case.values(6, SEQUENCES).reshape(-1, 2, 3)))
