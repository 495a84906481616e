"""Random stacks in which NumPy's operators and functions stand between the layers."""

import operator

import numpy as np

from sampan import activation, attr, layer, networks, op, pooling
from soak.stacks import RandomStack

UNARY = (op.abs, op.erf, op.exp, op.relu, op.sigmoid, op.square, op.stop_gradient, op.tanh)
UNARY += (abs, operator.neg, operator.pos, op.softplus)
ON_POSITIVES = (op.log, op.log1p, op.reciprocal, op.sqrt)
BINARY = (operator.add, operator.sub, operator.mul, op.maximum, op.minimum, op.clip)
ORDERS = (operator.lt, operator.le, operator.gt, operator.ge)
REDUCTIONS = ("sum", "mean", "max", "min")


class OperatorStack(RandomStack):
    """Operators get rows, sequences and images, within groups too, and axes that they lack."""

    def _rows(self, x):
        return self._mixed_into(super()._rows(x), x)

    def _sequences(self, x):
        def positions():
            ids = self._case.ids(3, self._shape())
            return x + layer.position_embedding(x, self._count() + 3, 2, ids=ids, padding_id=1)

        def decoded():
            first, last = ([self._chance(0.7) for _ in range(3)] for _ in range(2))
            allowed = self._case.random.random((3, 3)) < 0.7
            ids = layer.crf_decoding(layer.fc(x, 3), 3, allowed=allowed, first=first, last=last)
            return op.one_hot(ids, 3)

        def composed():
            return self._one_of(
                lambda: networks.bidirectional_gru(x, self._count(), return_seq=self._chance(0.5)),
                lambda: networks.bidirectional_lstm(x, self._count(), return_seq=self._chance(0.5)),
            )()

        def cell(row):
            state = layer.memory(None, 4)
            y = self._one_of(*self._operators((layer.fc(row, 4) + state).reshape(-1, 2, 2)))()
            state.set_input(output := layer.fc(y, 4))
            return output

        def scanned():
            return layer.recurrent_group(cell, x, self._chance(0.5))

        own = [positions, decoded, composed, *[scanned] * 8]
        return self._mixed_into(super()._sequences(x) + own, x)

    def _images(self, x):
        def own_filters():
            size, count, channels = self._count(2), self._count(), x.num_filters or 1
            filters = self._values(min(max(int(size * size * count * channels), 1), 500))
            return layer.mixed(input=layer.conv_operator(x, filters, size, count))

        def channels_last():
            return layer.switch_order(x, reshape_axis=self._count(3)) / 2

        return self._mixed_into(super()._images(x) + [own_filters, channels_last] * 3, x)

    def _mixed_into(self, layers, x):
        def chain():
            y = x
            for _ in range(self._random.randint(1, 3)):
                y = self._one_of(*self._operators(y))()
            return y

        return layers + [chain] * (2 * len(layers))

    def _axis(self, x):
        if self._chance(0.9) and x.ndim > 1:
            return self._random.randrange(1, x.ndim) - self._one_of(0, x.ndim)
        return self._one_of(0, None, (1, 2), (1, 1), self._count())

    def _dims(self, x):
        """Those of a row, of which an image's may not be known yet."""
        return [max(n, 1) for n in x.shape[1:]]

    def _own(self, dims):
        """A parameter, or a constant."""
        if self._chance(0.6):
            return layer.parameter(dims, attr.Param(initial_std=0.5))
        return self._case.random.uniform(-1, 1, dims)

    def _operand(self, x):
        dims = [self._one_of(n, n, n, 1) for n in self._dims(x)] or [1]
        return self._one_of(
            lambda: self._one_of(0.37, -2, 0, 1),
            lambda: self._own(dims),
            lambda: self._values(int(np.prod(dims))).reshape(-1, *dims),
            lambda: op.tanh(x) / 2,
        )()

    def _either_way(self, function, x, other):
        return function(*((x, other) if self._chance(0.5) else (other, x)))

    def _condition(self, x):
        mask = self._one_of(*ORDERS)(x, self._operand(x) + 0.1234)
        return self._one_of(
            lambda: ~mask,
            lambda: self._one_of(operator.eq, operator.ne)(mask, 1),
            lambda: self._either_way(
                self._one_of(operator.and_, operator.or_), mask, self._one_of(1, x > 0.4321)
            ),
        )()

    def _index(self, x):
        n = self._count
        items = [n() - 1, -n(), slice(n() - 1, None), slice(None, n()), slice(None, None, -n(2))]
        items += [slice(None), None, ..., [n() - 1, 0, 0]]
        return x[(slice(None), *self._random.choices(items, k=self._random.randint(1, 2)))]

    def _product(self, x):
        *rows, width = self._dims(x) or [1]
        matmul, size = self._one_of(operator.matmul, op.matmul), self._random.randint(1, 20)
        return self._one_of(
            lambda: matmul(x, self._own([width, size])),
            lambda: matmul(x, layer.parameter([size, width]).T),
            lambda: matmul(self._own([size, *(rows[-1:] or [1])]), x if rows else x[:, None]),
            lambda: matmul(x[..., None], self._values(size)[:, None]),
        )()

    def _operators(self, x):
        n, name, positive = self._count, self._one_of(*REDUCTIONS), lambda y: y * y + 0.5

        def order():
            return [0, *self._random.sample(range(1, x.ndim), x.ndim - 1)]

        def shape():
            return self._one_of((-1, n(2), -1), (-1, -1, n(3)), (-1, 1, n(2), -1), (-1, -1))

        return [
            *[lambda: self._one_of(*UNARY)(x)] * 3,
            lambda: self._one_of(*ON_POSITIVES)(positive(x)),
            *[lambda: self._either_way(self._one_of(*BINARY), x, self._operand(x))] * 4,
            lambda: self._either_way(
                self._one_of(operator.truediv, operator.pow),
                positive(op.tanh(x)),
                positive(self._operand(x)),
            ),
            *[lambda: op.where(self._condition(x), x, self._operand(x))] * 2,
            lambda: op.dropout(x, self._one_of(0, 0.3, 0.9)),
            *[lambda: self._product(x)] * 2,
            lambda: self._index(x),
            lambda: x.reshape(shape()) if self._chance(0.5) else op.reshape(x, shape()),
            lambda: x.transpose(order()) if self._chance(0.5) else op.transpose(x, order()),
            lambda: getattr(x, name)(self._axis(x), self._chance(0.5)),
            lambda: getattr(op, self._one_of(name, "logsumexp"))(x, self._axis(x), True),
            lambda: self._one_of(op.softmax, op.log_softmax)(x, axis=self._axis(x)),
            lambda: self._one_of(op.concat, op.stack)([x, op.tanh(x)], self._axis(x)),
            lambda: x * op.one_hot(self._ids(x.size or 1), x.size),
            lambda: layer.layer_norm(x, epsilon=0.1),
            lambda: layer.expand(layer.pooling(x, pooling.Avg()), x) - x,
        ]

    def _costs(self, x):
        def logits():
            return layer.fc(x, 3, activation.Linear())

        def column():
            return self._case.data(1, self._shape(), 0, 1) if self._chance(0.5) else None

        def label():
            return self._ids(3) if self._chance(0.6) else self._case.data(3, self._shape(), 0, 1)

        own = [
            lambda: layer.in_batch_softmax_cost(logits(), self._values(3), column(), column()),
            lambda: op.cross_entropy(logits(), label(), self._one_of(0, 0.1)),
            lambda: layer.mse_cost(logits(), self._case.data(3, self._shape())),
            lambda: layer.huber_cost(layer.fc(x, 1), self._ids(2)),
            lambda: op.mean(op.tanh(x).reshape(-1, -1) ** 2, 1),
        ]
        return super()._costs(x) + own * 5
