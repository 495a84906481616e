"""Transformers, and weights in bfloat16 and int8, through the C library."""

import os

import numpy as np
import pytest

import sampan as paddle
from capi.client import NOT_SUPPORTED, NULLPTR, Machine, Matrix, Trainer, Vector, c, column_input
from capi.refusals import refused
from file_layout import VERSION_2
from sampan import data_type

TEXTS = [[1, 2, 3], [], [5], [0, 4, 4, 2, 1]]
both_precisions = pytest.mark.parametrize("precision", ["bfloat16", "int8"])


def words():
    return column_input(TEXTS, data_type.integer_value_sequence(6))


def saved(machine, folder):
    c.gradient_machine_save(machine, os.fsencode(folder / "saved"))
    return paddle.Model.load(folder / "saved")


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "int8"])
@pytest.mark.parametrize("stored", ["bfloat16", "int8"])
def test_each_precision_gives_the_bits_of_python(stored, precision, tmp_path):
    path, samples = VERSION_2 / f"{stored}.sampan", [(text,) for text in TEXTS]
    origin = Machine.from_file(path)
    machine = origin.with_precision(precision)
    expected = paddle.Model.load(path, precision).predict(samples)
    np.testing.assert_array_equal(machine.forward(words()).value(), expected)
    np.testing.assert_array_equal(machine.shared().forward(words()).value(), expected)
    assert saved(machine, tmp_path).precision == precision
    unchanged = paddle.Model.load(path).predict(samples)
    np.testing.assert_array_equal(origin.forward(words()).value(), unchanged)


@both_precisions
def test_training_goes_on_from_the_rounded_weights(precision, tmp_path):
    short = Machine.from_file(VERSION_2 / f"{precision}.sampan")
    whole, bystander = short.with_precision("float32"), short.with_precision(precision)
    before, costs = short.forward(words()).value(), []
    for machine in (short, whole):
        trainer = Trainer(machine, cost="cross_entropy", method="adam", learning_rate=0.01)
        costs.append([trainer.step(words(), Vector.of([0, 1, 2, 0])) for _ in range(5)])
    assert costs[0] == costs[1]
    assert costs[0][-1] < costs[0][0]
    np.testing.assert_array_equal(short.forward(words()).value(), whole.forward(words()).value())
    np.testing.assert_array_equal(bystander.forward(words()).value(), before)
    assert saved(short, tmp_path).precision == "float32"


def test_the_first_step_does_not_round_the_rows_of_a_data_layer(tmp_path):
    """No gradient passes through that product, which once left it in int8 for one step."""
    output = paddle.layer.fc(paddle.layer.data("x", data_type.dense_vector(3)), 2)
    paddle.Model(output, paddle.parameters.create(output)).save(tmp_path / "file", "int8")
    short = Machine.from_file(tmp_path / "file")
    batch = Matrix.dense([[0.123, -1, 0.77]]), Matrix.dense([[1, 0]])
    whole = short.with_precision("float32")
    costs = [Trainer(machine, cost="square_error").step(*batch) for machine in (short, whole)]
    assert costs[0] == costs[1]


def test_bad_requests():
    machine = Machine.from_file(VERSION_2 / "int8.sampan")
    with refused(NOT_SUPPORTED, "'int4', but must be float32, bfloat16 or int8"):
        machine.with_precision("int4")
    with refused(NULLPTR, "precision is NULL"):
        machine.with_precision(None)
    with refused(NULLPTR, "NULL"):
        c.gradient_machine_create_with_precision(machine, b"int8", None)
    output = paddle.layer.fc(paddle.layer.data("x", data_type.dense_vector(2)), 2)
    empty = Machine.from_description(paddle.topology.Topology(output).proto().SerializeToString())
    with refused(NULLPTR, "values"):
        empty.with_precision("int8")
