"""Seeded random expressions, each written once and applied both to layers and to NumPy arrays."""

import math
import operator
import random
from types import SimpleNamespace

import numpy as np

from sampan import attr, layer, op

FLAT, RAGGED, EMPTY = [None] * 5, [3, 0, 1, 4, 2], [0, 0]
BATCHES = {"flat": FLAT, "ragged": RAGGED, "empty": EMPTY}
WIDEST = 200

# Where the plain formulas lose their digits or overflow, and where the functions change branches.
_MAGNITUDES = np.geomspace(1e-30, 1e30, 241)
LOG1P_POINTS = [0, -0.999999, *_MAGNITUDES, *-_MAGNITUDES[_MAGNITUDES < 0.9]]
SOFTPLUS_POINTS = [*np.linspace(-80, 100, 361), *_MAGNITUDES, *-_MAGNITUDES]


def _logsumexp(x, axis=-1, keepdims=False):
    return np.log(np.exp(x).sum(axis, keepdims=keepdims))


def _log_softmax(x, axis=-1):
    return x - _logsumexp(x, axis, True)


NUMPY = SimpleNamespace(
    **{
        name: getattr(np, name)
        for name in ["exp", "log", "sqrt", "tanh", "maximum", "minimum", "where", "stack"]
    },
    concat=np.concatenate,
    erf=np.vectorize(math.erf, otypes=[float]),
    sigmoid=lambda x: 1 / (1 + np.exp(-x)),
    logsumexp=_logsumexp,
    log_softmax=_log_softmax,
    softmax=lambda x, axis: np.exp(_log_softmax(x, axis)),
    one_hot=lambda ids, count: np.eye(count)[ids],
    cross_entropy=lambda x, ids, smoothing: (
        -(
            (np.eye(x.shape[1])[ids] * (1 - smoothing) + smoothing / x.shape[1]) * _log_softmax(x)
        ).sum(axis=1)
    ),
)

UNARY = [
    lambda f, x: -x,
    lambda f, x: abs(x - 0.1234),
    lambda f, x: x / 3 - 1,
    lambda f, x: 2 - x * 0.5,
    lambda f, x: 1 / (2 + x**2),
    lambda f, x: (1 + x * x) ** -1.5,
    lambda f, x: 1.5 ** f.tanh(x),
    lambda f, x: f.erf(x),
    lambda f, x: f.sigmoid(x),
    lambda f, x: f.exp(f.tanh(x)),
    lambda f, x: f.log(1 + x**2) + f.sqrt(1 + x**2),
    lambda f, x: f.maximum(x, 0.1234),
    lambda f, x: f.where((x > -0.4321) & ~(x >= 0.5678), x, -1.0),
]
BINARY = [
    lambda f, a, b: a + b,
    lambda f, a, b: a - b,
    lambda f, a, b: a * b,
    lambda f, a, b: a / (1 + b * b),
    lambda f, a, b: (1 + a * a) ** f.tanh(b),
    lambda f, a, b: f.maximum(a, b + 0.1234),
    lambda f, a, b: f.minimum(b, a + 0.1234),
    lambda f, a, b: f.where(a < b + 0.1234, a, b),
    lambda f, a, b: a * ((a <= b + 0.1234) | (b > 0.4321)),
]


class Pair(SimpleNamespace):
    """A layer, a number or an array as `given`, and its NumPy `array`."""


class RandomExpression:
    """`output` is a layer on the data of `case`. With the parameters `values`, it is `expected`."""

    def __init__(self, case, seed, batch):
        self._case, self._batch, self._random = case, batch, random.Random(seed)
        self.values = {}
        x = self._apply(operator.mul, self._data((12,)), self._parameter((12,)), namespace=False)
        steps = [self._unary, self._binary, self._binary, self._reshape, self._reshape]
        steps += [self._transpose, self._index, self._reduce, self._normalise, self._join]
        steps += [self._matmul, self._matmul, self._labels]
        for _ in range(self._random.randint(2, 7)):
            y = self._random.choice(steps)(x)
            x = y if y.given.size <= WIDEST else x
            if np.abs(x.array).max(initial=0) > 5:
                x = self._apply(lambda f, x: f.tanh(x / 5), x)
        self.output, self.expected = x.given, x.array

    def parameters(self):
        parameters = self._case.parameters(self.output)
        for name in parameters:
            parameters[name] = self.values[name]
        return parameters

    @staticmethod
    def _apply(function, *pairs, namespace=True):
        given = function(*[op] * namespace, *(x.given for x in pairs))
        array = function(*[NUMPY] * namespace, *(x.array for x in pairs))
        return Pair(given=given, array=array)

    def _rows_of_last_column(self, width):
        *_, column = self._case.columns.values()
        rows = column if self._batch[0] is None else [row for rows in column for row in rows]
        return np.reshape(rows, (len(rows), width))

    def _data(self, dims):
        x = self._case.data(math.prod(dims), self._batch)
        rows = self._rows_of_last_column(x.size)
        return Pair(given=x.reshape(-1, *dims), array=rows.reshape(len(rows), *dims))

    def _parameter(self, dims):
        """Now and then the transpose of one."""
        name, flip = f"w{len(self.values)}", self._random.random() < 0.3
        value = self.values[name] = self._case.random.uniform(-1, 1, dims[::-1] if flip else dims)
        w = layer.parameter(value.shape, attr.Param(name))
        return Pair(given=w.T, array=value.T) if flip else Pair(given=w, array=value)

    def _operand(self, dims, fewest_axes=1):
        """Data, a parameter or a constant. Only data must have all the axes."""
        own = dims[self._random.randint(0, max(len(dims) - fewest_axes, 0)) :]
        kind = self._random.choice(["data", "data", "parameter", "parameter", "constant"])
        if kind == "data" or not own:
            return self._data(dims)
        if kind == "parameter":
            return self._parameter(own)
        constant = self._case.random.uniform(-1, 1, own)
        return Pair(given=constant, array=constant)

    def _broadcastable(self, dims):
        choice = self._random.choice
        return tuple(choice([1, 2, 3]) if n == 1 else choice([1, n, n]) for n in dims)

    def _axis(self, x):
        return self._random.randrange(1, x.given.ndim) - self._random.choice([0, x.given.ndim])

    def _axes(self, x):
        count = self._random.randint(1, x.given.ndim - 1)
        several = tuple(self._random.sample(range(1, x.given.ndim), count))
        return self._random.choice([self._axis(x), several])

    def _with_axis(self, x):
        return x if x.given.ndim > 1 else self._apply(lambda f, x: x[:, None], x)

    def _unary(self, x):
        return self._apply(self._random.choice(UNARY), x)

    def _binary(self, x):
        other = self._operand(self._broadcastable(x.given.shape[1:]))
        other = self._unary(x) if self._random.random() < 0.2 else other
        swap = self._random.random() < 0.5 and not isinstance(other.given, np.ndarray)
        return self._apply(self._random.choice(BINARY), *((other, x) if swap else (x, other)))

    def _reshape(self, x):
        dims, rest = [], x.given.size
        for _ in range(self._random.randint(0, 2)):
            dims.append(self._random.choice([n for n in range(1, rest + 1) if rest % n == 0]))
            rest //= dims[-1]
        return self._apply(lambda f, x: x.reshape(-1, *dims, rest), x)

    def _transpose(self, x):
        axes = self._random.sample(range(1, x.given.ndim), x.given.ndim - 1)
        return self._apply(lambda f, x: x.transpose(0, *axes), x)

    def _index(self, x):
        key = [slice(None)]
        for n in x.given.shape[1:]:
            at = self._random.randrange(-n, n)
            choices = [at, slice(at, None), slice(at, None, -2), slice(at % n + 1), slice(None)]
            key += [None] * (self._random.random() < 0.1) + [self._random.choice(choices)]
        if x.given.ndim > 1 and self._random.random() < 0.2:
            key = [..., [self._random.randrange(x.given.shape[-1]) for _ in range(3)]]
        return self._apply(lambda f, x: x[tuple(key)], x)

    def _reduce(self, x):
        x = self._with_axis(x)
        how = {"axis": self._axes(x), "keepdims": self._random.random() < 0.5}
        name = self._random.choice(["sum", "mean", "max", "min", "logsumexp"])
        if name == "logsumexp":
            return self._apply(lambda f, x: f.logsumexp(x, **how), x)
        return self._apply(lambda f, x: getattr(x, name)(**how), x)

    def _normalise(self, x):
        x = self._with_axis(x)
        name, axis = self._random.choice(["softmax", "log_softmax"]), self._axes(x)
        return self._apply(lambda f, x: getattr(f, name)(x, axis=axis), x)

    def _join(self, x):
        x = self._with_axis(x)
        axis, dims = self._axis(x), list(x.given.shape)
        if self._random.random() < 0.3:
            return self._apply(lambda f, a, b: f.stack([a, b], axis), x, self._unary(x))
        dims[axis] = self._random.randint(1, 3)
        return self._apply(lambda f, a, b: f.concat([a, b, a], axis), x, self._data(dims[1:]))

    def _matmul(self, x):
        x, n = self._with_axis(x), self._random.choice([1, 2, 5])
        *batch, k = x.given.shape[1:]
        if not batch or self._random.random() < 0.2:
            weights = self._parameter(self._random.choice([(k, n), (k, n), (k,)]))
            return self._apply(lambda f, x, w: x @ w, x, weights)
        *batch, m = batch
        if self._random.random() < 0.6:
            other = self._operand((*self._broadcastable(batch), k, n), 2)
            return self._apply(lambda f, x, other: x @ other, x, other)
        other = self._operand((*self._broadcastable(batch), n, m), 2)
        return self._apply(lambda f, x, other: other @ x, x, other)

    def _labels(self, x):
        size, smoothing = x.given.size, self._random.choice([0, 0.1])
        x = self._apply(lambda f, x: x.reshape(-1, size), x)
        ids = self._case.ids(size, self._batch)
        ids = Pair(given=ids, array=self._rows_of_last_column(1).astype(int).ravel())
        if self._random.random() < 0.5:
            return self._apply(lambda f, x, ids: x * f.one_hot(ids, size) + x, x, ids)
        return self._apply(lambda f, x, ids: f.cross_entropy(x, ids, smoothing), x, ids)
