"""What one seed does: make a network, and infer and train on a good batch and on strange ones."""

import random
import warnings
from typing import NamedTuple

import numpy as np

import sampan as paddle
from conformance import harness
from conformance.feed import Feed
from conformance_networks import CASES
from engine_case import Case, loss_of
from random_expressions import FLAT, RAGGED, RandomExpression
from random_networks import RandomNetwork
from soak.batches import Batch, Column, Expect, mutated
from soak.operators import OperatorStack
from soak.stacks import RandomStack

BATCHES = 5
# In one layer. Plain kernels under a sanitizer need many minutes for more.
MOST_NUMBERS = 2**23


class Subject(NamedTuple):
    title: str
    outputs: list
    costs: list
    parameters: object
    samples: list
    feeding: dict


class Outcome(NamedTuple):
    title: str
    expect: Expect
    result: object  # arrays by name, or the message of a `sampan.Error`


def _from_case(title, case, outputs, costs):
    feeding = {name: position for position, name in enumerate(case.feeding)}
    return Subject(title, outputs, costs, case.parameters(outputs + costs), case.samples, feeding)


def _groups(chooser):
    case = Case(chooser.getrandbits(32))
    network = RandomNetwork(case, chooser.getrandbits(32))
    return _from_case("groups", case, network.outputs + network.generated, network.costs)


def _stack(chooser, kind=RandomStack):
    case = Case(chooser.getrandbits(32))
    stack = kind(case, chooser)
    return _from_case("stack", case, stack.outputs, stack.costs)


def _operators(chooser):
    return _stack(chooser, OperatorStack)


def _expression(chooser):
    case, shape = Case(chooser.getrandbits(32)), chooser.choice([FLAT, RAGGED])
    output = RandomExpression(case, chooser.getrandbits(32), shape).output
    cost = paddle.op.tanh(output).reshape(-1, -1).mean(1)
    return _from_case("expression", case, [output], [cost])


def conformance(chooser, name=None):
    """These have every classic layer and evaluator, with data that suits them."""
    name = name or chooser.choice(list(CASES))
    rng = np.random.RandomState(chooser.getrandbits(32))
    feed = Feed(paddle, rng)
    case = CASES[name](paddle, feed)
    probes = [] if case.passes is None else map(loss_of, case.outputs)
    costs = case.costs or list(probes)
    outputs = [*case.outputs, *case.costs]
    parameters = paddle.parameters.create(outputs + costs)
    harness._randomize(parameters, case.ranges, rng)
    return Subject(name, outputs, costs, parameters, feed.batch(case.batch_sizes[0]), feed.feeding)


def _attempt(function, *arguments):
    try:
        return function(*arguments)
    except paddle.Error as error:
        return str(error)


def _assert_same_bits(found, expected, what):
    def bits(result):
        return result if isinstance(result, str) else {k: x.tobytes() for k, x in result.items()}

    assert bits(found) == bits(expected), f"{what}: {found!r:.300} instead of {expected!r:.300}"


class _Inferring:
    def __init__(self, subject):
        self.layers = subject.outputs
        self._feeding = subject.feeding
        self._inference = paddle.inference.Inference(subject.parameters, subject.outputs)

    def start(self):
        paddle.init(seed=1)  # sampling layers draw the same numbers again

    def run(self, samples):
        self.start()
        arrays = {}
        for index, fields in enumerate(self._inference._run(samples, self._feeding)):
            for field, rows in fields.items():
                arrays[f"{field} of output {index}"] = rows.values
                for level, offsets in enumerate(rows.offsets):
                    arrays[f"offsets {level} of {field} of output {index}"] = offsets
        return arrays


class _Training:
    def __init__(self, subject):
        self.layers = subject.costs
        self._subject = subject
        self._initial = self._values()

    def start(self):
        for name, value in self._initial.items():
            self._subject.parameters[name] = value
        rule = paddle.optimizer.Momentum(momentum=0.5, learning_rate=0.1)
        self._trainer = paddle.trainer.SGD(self.layers, self._subject.parameters, rule)
        self._trainer.train(list, 0, feeding=self._subject.feeding)  # prunes before any batch

    def run(self, samples):
        before, costs = self._values(), []

        def record(event):
            if isinstance(event, paddle.event.EndIteration):
                costs.append(event.cost)

        try:
            self._trainer.train(lambda: [samples], 1, record, self._subject.feeding)
        except paddle.Error:
            _assert_same_bits(self._values(), before, "a refused batch changed the parameters")
            raise
        arrays = {"cost": np.array(costs), **self._values()}
        for name, array in arrays.items():
            assert np.isfinite(array).all(), f"{name} is not finite after training"
        return arrays

    def _values(self):
        return {name: self._subject.parameters[name].copy() for name in self._subject.parameters}


def _outcomes(mode, subject, chooser):
    runner = mode(subject)
    topology = paddle.topology.Topology(runner.layers)
    columns = [Column(subject.feeding[name], type) for name, type in topology.data_type()]
    widest = max(record.get("size") or 1 for record in topology._description()["layers"])
    count = BATCHES if widest * BATCHES <= MOST_NUMBERS else 1
    most_samples = max(len(subject.samples), MOST_NUMBERS // widest)
    runner.start()
    good = _attempt(runner.run, subject.samples)
    title = f"{subject.title}, {mode.__name__[1:].lower()}"
    outcomes = [Outcome(f"{title}, good batch", Expect.REFERENCE, good)]
    batches = [mutated(subject.samples, columns, chooser) for _ in range(count)]
    for batch in [Batch("no_samples", [], Expect.SURVIVAL)] * (chooser.random() < 0.1) + batches:
        where = f"{title}, {batch.title}"
        runner.start()
        result = _attempt(runner.run, batch.samples[:most_samples])
        if batch.expect is Expect.SAME:
            _assert_same_bits(result, good, where)
        if batch.expect is Expect.REFUSAL:
            assert isinstance(result, str), f"{where}: accepted {batch.samples!r:.600}"
        if isinstance(result, str) and not isinstance(good, str):
            after = _attempt(runner.run, subject.samples)
            _assert_same_bits(after, good, f"{where}: the next batch differs")
        outcomes.append(Outcome(where, batch.expect, result))
    return outcomes


def _nudge(parameters, seed):
    """Move each value by about its last bit."""
    rng = np.random.default_rng(seed)
    for name in parameters:
        value = parameters[name]
        parameters[name] = value * (
            1 + np.finfo(value.dtype).eps * rng.choice([-1, 1], value.shape)
        )


def draw(seed, chooser):
    """Return a seed's network, or the message with which a stack was refused."""
    if seed % 4 == 3:
        source = chooser.choices([_operators, _expression], [5, 1])[0]
    else:
        source = chooser.choices([_groups, conformance, _stack], [1, 6, 13])[0]
    subject = _attempt(source, chooser)
    assert source in (_stack, _operators) or not isinstance(subject, str), subject
    return subject


def observe(seed, threads, nudge_seed=None):
    """Return the outcomes of a seed. What can be judged without a reference is asserted here."""
    chooser = random.Random(seed)
    paddle.init(seed=1, threads=threads)
    with paddle.scope(), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        if isinstance(subject := draw(seed, chooser), str):
            return [Outcome("building", Expect.REFERENCE, subject)]
        if nudge_seed is not None:
            _nudge(subject.parameters, nudge_seed)
        outcomes = []
        for mode in [_Inferring] * bool(subject.outputs) + [_Training] * bool(subject.costs):
            found = _attempt(_outcomes, mode, subject, chooser)
            refused = isinstance(found, str)
            outcomes += [Outcome("starting", Expect.REFERENCE, found)] if refused else found
        return outcomes
