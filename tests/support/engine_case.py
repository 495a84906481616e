"""Random data for a few layers, and their outputs and gradients on it."""

import os
from typing import NamedTuple
from unittest import mock

import numpy as np

import sampan as paddle
from sampan import activation, data_type, layer
from sampan._feed.feeder import Feeder
from sampan._runtime.network import raw_parts

PASSES = ("reorder", "hoist", "sink", "fuse", "layout", "in_place")

# The shape of a batch has an entry for each sample: None for a single row, a number for a sequence
# of that many rows, or a list of the lengths of its sub-sequences. SEQUENCES has a row for each
# sub-sequence of NESTED.
ROWS = [None] * 5
SEQUENCES = [3, 0, 1, 4, 2]
NESTED = [[2, 0, 1], [], [1], [0, 3, 1, 2], [0, 0]]
# For layers that refuse an empty sequence, and for a second sequence of other lengths.
FILLED = [2, 1, 4, 1, 3]


def level_of(shape):
    return 0 if shape[0] is None else 2 if isinstance(shape[0], list) else 1


def disabled(passes):
    """Networks made in this context run without those passes."""
    return mock.patch.dict(os.environ, SAMPAN_DISABLE_PASSES=passes)


def loss_of(output):
    """A cost whose gradient differs in every row and column of a layer."""
    return layer.sum_cost(layer.fc(output, 2, activation.Square()))


class Result(NamedTuple):
    cost: float
    outputs: list  # for each layer, its fields by name
    gradients: dict


class Case:
    """Makes data layers, and keeps a batch for them."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.columns = {}

    def given(self, type, column, **image):
        """A data layer with this entry for each sample."""
        name = f"data{len(self.columns)}"
        self.columns[name] = column
        return layer.data(name, type, **image)

    def data(self, width, /, shape=ROWS, low=-1.0, high=1.0, **image):
        """Dense data, uniform on [low, high]."""
        column = self._column(shape, lambda: self.random.uniform(low, high, width))
        return self.given(data_type.dense_vector(width, level_of(shape)), column, **image)

    def values(self, width, shape=ROWS, low=-1.0, high=1.0):
        """Like `data`, but behind a parameter near 1, so that its gradient is checked too."""
        scale = paddle.attr.Param(initial_mean=1.0, initial_std=0.02)
        return layer.mixed(input=layer.dotmul_projection(self.data(width, shape, low, high), scale))

    def ids(self, count, shape=ROWS):
        column = self._column(shape, lambda: int(self.random.integers(count)))
        return self.given(data_type.integer_value(count, level_of(shape)), column)

    def sparse(self, width, shape=ROWS, binary=False):
        def row():
            items = np.flatnonzero(self.random.random(width) < 0.4).tolist()
            return items if binary else [(i, self.random.uniform(-1, 1)) for i in items]

        kind = data_type.sparse_binary_vector if binary else data_type.sparse_float_vector
        return self.given(kind(width, level_of(shape)), self._column(shape, row))

    def _column(self, shape, row):
        def entry(size):
            if size is None:
                return row()
            return [entry(part) for part in (size if isinstance(size, list) else [None] * size)]

        return [entry(size) for size in shape]

    @property
    def samples(self):
        return list(zip(*self.columns.values(), strict=True))

    @property
    def feeding(self):
        return list(self.columns)

    def parameters(self, layers):
        """Fresh values, of which none is zero: zeros would hide the terms that they multiply."""
        parameters = paddle.parameters.create(layers)
        for name in parameters:
            value = parameters[name]
            if not value.any():
                parameters[name] = self.random.uniform(0.1, 0.5, value.shape)
        return parameters

    def infer(self, layers, parameters, passes_off=""):
        """For each layer, its fields by name, each with `values` and `offsets`."""
        with disabled(passes_off):
            return paddle.inference.Inference(parameters, layers)._run(self.samples, self.feeding)


class Stepper:
    """Runs a training step that never commits, so that dropout draws the same mask each time."""

    def __init__(self, case, costs, parameters, outputs=(), passes_off=""):
        self.parameters = parameters
        self._outputs = [output.full_name for output in outputs]
        with disabled(passes_off):
            optimizer = paddle.optimizer.Momentum(learning_rate=0.0)
            self._trainer = paddle.trainer.SGD(costs, parameters, optimizer, list(outputs) or None)
        self._costs = len(self._trainer._network.description["outputs"])
        self._batch = Feeder(self._trainer._network, case.feeding).convert(case.samples)

    def cost(self):
        return self._total(self._forward())

    def step(self):
        step = self._forward()
        self._trainer._core.backward(step)
        found = step.gradients()
        gradients = {
            name: found[name].items() if name in found else np.zeros(self.parameters[name].size)
            for name in self.parameters
        }
        return Result(self._total(step), [raw_parts(x) for x in step.outputs()], gradients)

    def _forward(self):
        return self._trainer._core.forward(self._batch, True, 0, 0, self._outputs)

    def _total(self, step):
        return sum(output.value.items().sum() for output in step.outputs()[: self._costs])


def assert_same_outputs(found, expected, tolerance, where=""):
    """Offsets and ids must be equal, and reals close: with no tolerance, equal too."""
    assert [list(fields) for fields in found] == [list(fields) for fields in expected], where
    for ours, theirs in zip(found, expected, strict=True):
        for field, rows in theirs.items():
            offsets = [[level.tolist() for level in x.offsets] for x in (ours[field], rows)]
            assert offsets[0] == offsets[1], where
            assert_close(ours[field].values, rows.values, tolerance, f"{field} {where}")


def assert_same_results(found, expected, tolerance, where=""):
    assert_same_outputs(found.outputs, expected.outputs, tolerance, where)
    for name, gradient in expected.gradients.items():
        assert_close(found.gradients[name], gradient, tolerance, f"gradient of {name} {where}")


def assert_close(found, expected, tolerance, what):
    """The tolerance is relative to the largest number, since small ones are often differences."""
    assert found.shape == expected.shape, what
    scale = max(1.0, np.abs(expected[np.isfinite(expected)]).max(initial=0))
    np.testing.assert_allclose(found, expected, 0, tolerance * scale, False, what)
