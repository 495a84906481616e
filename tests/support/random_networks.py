"""Random networks of recurrent groups, with data for them."""

import itertools
import random
from typing import NamedTuple

from engine_case import loss_of
from sampan import activation, attr, layer, networks, pooling

ACTIVATIONS = (activation.Tanh, activation.Sigmoid, activation.SoftSign, activation.Softmax)
MOST_DEPTH = 3


class Item(NamedTuple):
    """A layer, with a token for each of its levels. Equal tokens mean equal lengths."""

    layer: object
    shape: tuple


class RandomNetwork:
    """`costs`, `outputs` and `generated` layers of a network whose data is in `case`.

    With `smooth` it has only layers whose gradient is the derivative.
    """

    def __init__(self, case, seed, smooth=False):
        self.random = random.Random(seed)
        self._smooth = smooth
        self._tokens = itertools.count()
        self._depth = 0
        self._own_costs = []
        pool = self._data(case)
        given = len(pool)
        for _ in range(self.random.randint(1, 3)):
            self._grow(pool, self.random.randint(0, 2))
            pool += self._group(pool)
        self._grow(pool, self.random.randint(0, 2))
        made = [item.layer for item in pool[given:]]
        self.outputs = [x for x in made if self._chance(0.15)]
        self.costs = [loss_of(x) for x in made if x is made[-1] or self._chance(0.3)]
        # The last keeps a batch of empty sequences from having no gradient at all.
        self.costs += [*self._own_costs, loss_of(case.values(1, [None] * len(case.samples)))]
        tagged = [item for item in pool[given:] if item.shape == self._labels.shape]
        if tagged and self._chance(0.5):
            p = layer.fc(tagged[-1].layer, 3, activation.Softmax())
            self.costs.append(layer.cross_entropy_cost(p, self._labels.layer))
        self.generated = self._search(pool)

    def _chance(self, probability):
        return self.random.random() < probability

    def _size(self):
        return self.random.choice([1, 2, 3, 3, 3])

    def _pick(self, pool, fits=lambda item: True):
        """Recent items are likelier, which makes deep networks."""
        items = [item for item in pool if fits(item)]
        return self.random.choices(items, range(1, len(items) + 1))[0] if items else None

    def _data(self, case):
        samples = self.random.choice([1, 2, 5, 9])

        def lengths(count, most):
            return [self.random.randint(0, most) for _ in range(count)]

        steps = lengths(samples, self.random.choice([0, 1, 4, 4, 4, 7, 7, 7]))
        shapes = {
            (): [None] * samples,
            ("source",): lengths(samples, 4),
            ("steps", "part"): [lengths(count, 3) for count in steps],
            ("steps",): steps,
        }
        self._labels = Item(case.ids(3, steps), ("steps",))
        self._ids = [Item(case.ids(5, sizes), shape) for shape, sizes in shapes.items()]
        self._sparse = [Item(case.sparse(5, sizes), shape) for shape, sizes in shapes.items()]
        return [
            *(Item(self._embedding(ids.layer), ids.shape) for ids in self._ids),
            Item(layer.fc(case.sparse(5, steps), 2), ("steps",)),
            Item(case.data(3, steps), ("steps",)),
            *(Item(case.values(self._size(), sizes), shape) for shape, sizes in shapes.items()),
        ]

    def _grow(self, pool, count):
        moves = [self._fc] * 3 + [self._arithmetic] * 3 + [self._attention] * 2
        moves += [self._columns, self._regulariser, self._reduce, self._expand, self._reshape]
        moves += [self._cell, self._cell_step, self._choice, self._batch_norm, self._shared]
        if 0 < self._depth < MOST_DEPTH:
            moves += [self._group] * 2
        for _ in range(count):
            pool += self.random.choice(moves)(pool)

    def _embedding(self, ids):
        return layer.embedding(
            ids, 3, param_attr=attr.Param("table") if self._chance(0.5) else None
        )

    def _act(self):
        return self.random.choice(ACTIVATIONS)()

    def _sized(self, item, size):
        return item.layer if item.layer.size == size else layer.fc(item.layer, size)

    def _partner(self, pool, item):
        return self._pick(pool, lambda other: other.shape == item.shape)

    def _fc(self, pool):
        x = self._pick(pool)
        inputs = [x.layer] + [
            self._partner(pool, x).layer for _ in range(self.random.randint(0, 2))
        ]
        act = activation.Identity() if self._chance(0.2) else self._act()
        return [Item(layer.fc(inputs, self._size(), act, bias_attr=self._chance(0.7)), x.shape)]

    def _shared(self, pool):
        x = self._pick(pool)
        kind = self.random.choice(
            [layer.full_matrix_projection, layer.trans_full_matrix_projection]
        )
        term = kind(self._sized(x, 3), 3, attr.Param("shared"))
        y = layer.mixed(input=term, act=self._act())
        # In a step, resize must see one step at a time.
        return [Item(layer.resize(y, 3) if not x.shape and self._chance(0.3) else y, x.shape)]

    def _arithmetic(self, pool):
        x = self._pick(pool)
        a, other = x.layer, self._partner(pool, x)
        b = self._sized(other, a.size)
        build = self.random.choice(
            [
                lambda: layer.addto([a, b], self._act(), bias_attr=self._chance(0.5)),
                lambda: a - b,
                lambda: layer.mixed(input=layer.dotmul_operator(a, b), act=activation.Tanh()),
                lambda: layer.mixed(
                    input=[layer.dotmul_projection(a), layer.scaling_projection(b)]
                ),
                lambda: layer.scaling(a, layer.fc(other.layer, 1)),
                lambda: layer.interpolation([a, b], layer.fc(b, 1, activation.Sigmoid())),
                lambda: layer.slope_intercept(a, slope=0.5, intercept=0.1),
                lambda: layer.addto(a),
            ]
        )
        return [Item(build(), x.shape)]

    def _columns(self, pool):
        x = self._pick(pool)
        both = layer.concat([x.layer, self._partner(pool, x).layer])
        size = min(3, both.size - 1)
        return [Item(layer.mixed(input=layer.identity_projection(both, 1, size)), x.shape)]

    def _regulariser(self, pool):
        x = self._pick(pool)
        clips = not self._smooth and self._chance(0.5)
        extra = attr.Extra(error_clipping_threshold=0.2) if clips else attr.Extra(drop_rate=0.3)
        return [Item(layer.addto(x.layer, layer_attr=extra), x.shape)]

    def _batch_norm(self, pool):
        x = self._pick(pool)
        # A large epsilon keeps a step of one row from magnifying rounding errors.
        return [Item(layer.batch_norm(x.layer, activation.Tanh(), epsilon=0.5), x.shape)]

    def _choice(self, pool):
        x = self._pick(pool)
        return [Item(self._embedding(layer.max_id(layer.fc(x.layer, 5))), x.shape)]

    def _reduce(self, pool):
        x = self._pick(pool, lambda item: item.shape)
        if x is None:
            return []
        shape, how = (), {}
        if len(x.shape) == 2 and self._chance(0.6):
            shape, how = x.shape[:1], {"agg_level": layer.AggregateLevel.TO_SEQUENCE}
        elif len(x.shape) == 1 and self._chance(0.2):
            shape, how = (next(self._tokens),), {"stride": 2}
        kind = self.random.choice([pooling.Max, pooling.Avg, pooling.Sum, "first", "last"])
        if isinstance(kind, str):
            return [Item(getattr(layer, f"{kind}_seq")(x.layer, **how), shape)]
        return [Item(layer.pooling(x.layer, kind(), **how), shape)]

    def _expand(self, pool):
        like = self._pick(pool, lambda item: item.shape)
        x = like and self._pick(pool, lambda item: item.shape in ((), like.shape[:-1]))
        if x is None:
            return []
        level = layer.ExpandLevel.FROM_SEQUENCE if x.shape else layer.ExpandLevel.FROM_NO_SEQUENCE
        return [Item(layer.expand(x.layer, like.layer, expand_level=level), like.shape)]

    def _reshape(self, pool):
        x, y = (self._pick(pool, lambda item: len(item.shape) == 1) for _ in range(2))
        if x is None:
            return []
        if self._chance(0.4):
            window = layer.context_projection(x.layer, 2, padding_attr=self._chance(0.5))
            return [Item(layer.fc(layer.mixed(input=window), 2), x.shape)]
        if self._chance(0.3):
            return [Item(layer.seq_reshape(self._sized(x, 2), 1), (next(self._tokens),))]
        joined = layer.seq_concat(x.layer, self._sized(y, x.layer.size))
        return [Item(joined, (next(self._tokens),))]

    def _attention(self, pool):
        query = self._pick(pool, lambda item: not item.shape)
        keys = self._pick(pool, lambda item: len(item.shape) == 1)
        if query is None or keys is None:
            return []
        values, state = self._partner(pool, keys).layer, self._sized(query, keys.layer.size)
        if self._chance(0.5):
            return [Item(networks.simple_attention(values, keys.layer, state), ())]
        return [Item(networks.dot_product_attention(keys.layer, values, state), ())]

    def _cell(self, pool):
        x = self._pick(pool, lambda item: item.shape)
        if x is None:
            return []
        cell, gates = self.random.choice(
            [(layer.recurrent, 1), (layer.grumemory, 3), (layer.lstmemory, 4)]
        )
        return [Item(cell(self._sized(x, gates * 2), reverse=self._chance(0.4)), x.shape)]

    def _cell_step(self, pool):
        x = self._pick(pool)
        state = self._partner(pool, x).layer
        if self._chance(0.5):
            return [Item(layer.gru_step(self._sized(x, 3 * state.size), state), x.shape)]
        h = layer.lstm_step(self._sized(x, 4 * state.size), state, state.size, bias_attr=True)
        return [Item(h, x.shape), Item(layer.get_output(h, "state"), x.shape)]

    def _group(self, pool):
        leader = self._pick(pool, lambda item: item.shape)
        if leader is None:
            return []
        steps = leader.shape[:1]
        links = [leader]
        statics = []
        offered = pool + (self._ids + self._sparse if self._depth == 0 else [])
        for item in self.random.sample(offered, min(len(offered), self.random.randint(0, 5))):
            if item.shape[:1] in (steps, ()) and self._chance(0.7):
                links.append(item)
            elif len(item.shape) < 2:
                statics.append(item)
        shapes = [item.shape[1:] for item in links] + [item.shape for item in statics]
        has_cost = self._depth == 0 and self._chance(0.2)
        returned = []

        def step(*arguments):
            inner = list(map(Item, map(self._vectors, arguments, links + statics), shapes))
            returned.extend(self._step(inner, pool))
            costs = [loss_of(returned[-1].layer)] if has_cost else []
            return [item.layer for item in returned] + costs

        inputs = [x.layer for x in links] + [layer.StaticInput(x.layer) for x in statics]
        outputs = layer.recurrent_group(step, inputs, reverse=self._chance(0.3))
        outputs = outputs if isinstance(outputs, list) else [outputs]
        if has_cost:
            self._own_costs.append(outputs.pop())
        return [Item(x, steps + item.shape) for x, item in zip(outputs, returned, strict=True)]

    def _vectors(self, argument, outer):
        if outer in self._ids:
            return self._embedding(argument)
        return layer.fc(argument, 3) if outer in self._sparse else argument

    def _search(self, pool):
        statics = [self._pick(pool, lambda item: len(item.shape) < 2) for _ in range(3)]

        def step(token, *arguments):
            inner = [Item(x, item.shape) for x, item in zip(arguments, statics, strict=True)]
            extras = self._step([*inner, Item(token, ())], pool)
            rows = [x.layer for x in extras if not x.shape]
            # With this memory, no two hypotheses have the same score.
            state = layer.fc([token, layer.memory("state", 3), *rows], 3, name="state")
            return [layer.fc(state, 5, activation.Softmax()), *(x.layer for x in extras)]

        inputs = [
            layer.GeneratedInput(5, "table", 3),
            *(layer.StaticInput(x.layer) for x in statics),
        ]
        return layer.beam_search(step, inputs, 0, 1, self.random.randint(1, 3), max_length=4)

    def _step(self, pool, outer):
        self._depth += 1
        memories = [self._memory(outer) for _ in range(self.random.choice([0, 1, 1, 1, 2, 3]))]
        pool += memories
        given = len(pool)
        self._grow(pool, self.random.randint(1, 8 - 2 * self._depth))
        for memory in memories:
            source = self._partner(pool, memory)
            if self._chance(0.7):
                other = self._partner(pool, memory)
                inputs = [source.layer, other.layer, memory.layer]
                source = Item(layer.fc(inputs, memory.layer.size), memory.shape)
                pool.append(source)
            memory.layer.set_input(self._sized(source, memory.layer.size))
        sequence = self._pick(pool, lambda item: len(item.shape) == 1)
        if sequence and self._chance(0.15):
            # This starts as a row of zeros, and goes on as a sequence.
            delayed = layer.memory(None, sequence.layer.size)
            delayed.set_input(sequence.layer)
            pool.append(Item(layer.fc(delayed, 2), (next(self._tokens),)))
        self._depth -= 1
        made = [item for item in pool[given:] if len(item.shape) < 2]
        last = made[-1] if made else Item(layer.fc(pool[0].layer, 2), pool[0].shape)
        returned = [item for item in made[:-1] if self._chance(0.2)]
        return [*returned, last]

    def _memory(self, outer):
        boot = self._pick(outer, lambda item: len(item.shape) < 2)
        if boot is not None and self._chance(0.3 if boot.shape else 0.8):
            return Item(layer.memory(None, boot.layer.size, boot_layer=boot.layer), boot.shape)
        bias = attr.Param() if self._chance(0.3) else None
        return Item(layer.memory(None, self._size(), boot_bias=bias), ())
