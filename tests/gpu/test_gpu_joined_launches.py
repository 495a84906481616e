"""Calls that are held back to share a launch compute what they would have one by one."""

import numpy as np
import pytest

import sampan as paddle
from sampan import activation, attr, data_type, layer
from sampan._step.strategy import Strategy


def trained(use_gpu, cost, batches, optimizer):
    paddle.init(use_gpu=use_gpu, seed=1)
    parameters = paddle.parameters.create(cost)
    trainer = paddle.trainer.SGD(cost, parameters, optimizer)
    trainer.train(lambda: iter(batches), progress=False)
    return np.concatenate([parameters[name].ravel() for name in parameters])


def assert_trains_alike(cost, batches, **settings):
    optimizer = paddle.optimizer.Momentum(learning_rate=1e-2, **settings)
    on_cpu, on_gpu = (trained(use_gpu, cost, batches, optimizer) for use_gpu in (False, True))
    np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-5)


def stack(depth, size, param_attr=None):
    x = layer.data("x", data_type.dense_vector(size))
    for _ in range(depth):
        x = layer.fc(x, size, param_attr=param_attr)
    return layer.sum_cost(x), [[(np.ones(size),)]] * 3


@pytest.mark.parametrize(("depth", "size"), [(1, 16), (4, 32), (20, 64)])
def test_a_gradient_that_is_released_before_the_launch_keeps_its_memory(depth, size):
    assert_trains_alike(*stack(depth, size, attr.Param(update_hooks=attr.Hook("pruning", 0.5))))


def test_weights_that_gain_a_reader_after_the_check_are_copied_before_the_update(monkeypatch):
    def update(self, step, total):
        self.core.check(step)
        reader = self.state.values.snapshot()
        self.core.commit(step, total)
        del reader

    monkeypatch.setattr(Strategy, "update", update)
    assert_trains_alike(*stack(1, 16))


def test_new_rows_of_an_averaged_table():
    ids = layer.data("ids", data_type.integer_value(50))
    rows = layer.embedding(ids, 3, param_attr=attr.Param(sparse_update=True))
    batches = [[(7 * step + i,) for i in (9, 0, 4)] for step in range(5)]
    average = paddle.optimizer.ModelAverage(average_window=0.5, max_average_window=2)
    assert_trains_alike(layer.sum_cost(layer.fc(rows, 2)), batches, model_average=average)


def test_weights_that_fit_a_team_of_blocks_but_not_a_larger_one():
    def step(x):
        wide = layer.fc(layer.memory("h", 100), 22500, activation.Linear(), bias_attr=False)
        return layer.fc([wide, x], 100, name="h")

    states = layer.recurrent_group(step, layer.data("x", data_type.dense_vector_sequence(4)))
    parameters, batch = paddle.parameters.create(states), [(np.ones((3, 4)),)] * 3
    on_gpu = paddle.infer(states, parameters, batch)
    paddle.init(use_gpu=False)
    np.testing.assert_allclose(on_gpu, paddle.infer(states, parameters, batch), atol=1e-4)
