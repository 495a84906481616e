"""The engine's side of `--prev_batch_state`."""

import numpy as np
import pytest

import sampan as paddle
from sampan import data_type, layer
from sampan._feed.feeder import Feeder
from sampan._step.stepper import Stepper

CELLS = {"lstmemory": 4, "grumemory": 3, "recurrent": 1}
SIZE = 5


class Rig:
    def __init__(self, cell, carries=True, reverse=False, rate=0.0):
        with paddle.scope():
            x = layer.data("x", data_type.dense_vector_sequence(2))
            first = getattr(layer, cell)(layer.fc(x, SIZE * CELLS[cell]), reverse=reverse)
            top = getattr(layer, cell)(
                layer.fc(first, SIZE * CELLS[cell]), name="top", reverse=reverse
            )
            cost = layer.sum_cost(top)
        self.parameters = paddle.parameters.create(cost)
        trainer = paddle.trainer.SGD(cost, self.parameters, paddle.optimizer.Optimizer(rate))
        self.core = trainer._core
        if carries:
            self.core.carry_state()
        self.core.begin_training()
        self.stepper = Stepper(trainer._strategy, ["top"])
        self.feeder = Feeder(trainer._network, None)
        self.gradients = {}

    def run(self, sequences, number, training=True):
        batch = self.feeder.convert([(sequence,) for sequence in sequences])
        if training:
            step = self.stepper.forward(batch, True, 0, number)
            self.stepper.backward(step)
            self.gradients = {name: one.items() for name, one in step.gradients().items()}
            self.stepper.update(step, self.core.empty_accumulator())
        else:
            self.stepper.test(batch, number, self.core.empty_accumulator())
        rows = self.stepper.latest.getLayerOutputs("top")["top"]["value"]
        return np.split(rows, np.cumsum([len(sequence) for sequence in sequences])[:-1])


def batch_of(*lengths):
    generator = np.random.default_rng(lengths)
    return [generator.normal(size=(length, 2)) for length in lengths]


def assert_same(found, expected):
    np.testing.assert_allclose(np.concatenate(found), np.concatenate(expected), atol=1e-6)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("cell", CELLS)
def test_pieces_give_what_the_whole_sequences_give(cell, training):
    pieces = [batch_of(3, 1, 0), batch_of(0, 4, 2), batch_of(2, 2, 5)]
    rig = Rig(cell)
    outputs = [rig.run(batch, number, training) for number, batch in enumerate(pieces)]
    whole = [np.concatenate(parts) for parts in zip(*pieces, strict=True)]
    joined = [np.concatenate(parts) for parts in zip(*outputs, strict=True)]
    assert_same(joined, Rig(cell, carries=False).run(whole, 0))


@pytest.mark.parametrize("cell", CELLS)
def test_the_gradient_takes_the_carried_state_as_a_constant(cell):
    rig = Rig(cell)
    before, batch = batch_of(3, 2), batch_of(2, 3)
    rig.run(before, 0)
    rig.run(batch, 1)
    for name, gradient in rig.gradients.items():
        values = rig.parameters[name]
        direction = np.sign(gradient).reshape(values.shape) * 1e-3
        costs = []
        for sign in (1, -1):
            rig.run(before, 0)
            rig.parameters[name] = values + sign * direction
            costs.append(np.concatenate(rig.run(batch, 1)).sum(dtype=np.float64))
            rig.parameters[name] = values
        assert costs[0] - costs[1] == pytest.approx(2e-3 * np.abs(gradient).sum(), rel=0.02), name


def test_a_pass_starts_afresh_and_tests_keep_apart():
    rig, plain = Rig("lstmemory"), Rig("lstmemory")
    first, second = batch_of(2, 3), batch_of(3, 1)
    fresh = plain.run(first, 0)
    rig.run(first, 0)
    assert_same(rig.run(first, 0, training=False), fresh)
    rig.run(batch_of(4, 4), 1, training=False)
    assert_same(rig.run(first, 0, training=False), fresh)
    assert_same(rig.run(second, 1), plain.run(second, 1))
    rig.core.end_pass()
    assert_same(rig.run(first, 2), fresh)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        ([np.ones((2, 2)), np.full((1, 2), np.nan)], paddle.NumericError, "cost is NaN"),
        (batch_of(2), paddle.DataError, "has 1 sequences.*prev_batch_state.* the 2 of"),
    ],
)
def test_a_bad_batch_leaves_the_state(bad, error, message, training):
    rig, spared = Rig("lstmemory", rate=0.1), Rig("lstmemory", rate=0.1)
    for one in (rig, spared):
        one.run(batch_of(2, 3), 0, training)
    with pytest.raises(error, match=message):
        rig.run(bad, 1, training)
    assert_same(rig.run(batch_of(3, 1), 1, training), spared.run(batch_of(3, 1), 1, training))


def test_a_reversed_layer_carries_nothing():
    rig = Rig("lstmemory", reverse=True)
    assert_same(rig.run(batch_of(2, 3), 0), rig.run(batch_of(2, 3), 1))


def test_a_trainer_follows_the_flag(monkeypatch, tmp_path):
    output = layer.recurrent(layer.data("x", data_type.dense_vector_sequence(2)))
    cost, (whole,) = layer.sum_cost(output), batch_of(4)
    parameters = paddle.parameters.create(cost)
    expected = paddle.infer(output, parameters, [(whole,)]).sum()
    monkeypatch.setenv("PADDLE_INIT_PREV_BATCH_STATE", "1")
    trainer = paddle.trainer.SGD(cost, parameters, paddle.optimizer.Optimizer(0))
    halves, costs = [[(whole[:2],)], [(whole[2:],)]], []
    trainer.train(lambda: halves, 1, lambda event: costs.append(getattr(event, "cost", 0)))
    assert sum(costs) == pytest.approx(expected, rel=1e-4)
    assert 2 * trainer.test(lambda: halves).cost == pytest.approx(expected, rel=1e-4)
    with pytest.raises(ValueError, match="checkpoint_dir cannot be used with prev_batch_state"):
        trainer.train(lambda: halves, checkpoint_dir=tmp_path)
