"""Run a case through the public v2 API and collect what can be observed.

A case is a function `(paddle, feed) -> Case` in a file under cases/; the file's
name is its topic. Functions whose names start with an underscore are not cases.
"""

import collections
import fnmatch
import importlib
import inspect
import io
import json
import zlib
from pathlib import Path

import numpy as np

from conformance.feed import Feed

HERE = Path(__file__).parent
LEARNING_RATE = 0.05
PROBE = "probe"
# Their records hold wrong results of the original, so they are compared with references instead.
CORRECTED = frozenset((HERE / "corrected.txt").read_text().split())

# (pattern, low, high): a parameter is drawn from the first range that matches.
DEFAULT_RANGES = (
    ("*batch_norm*.w[02]", 0.5, 1.5),  # scale and moving variance
    ("*_bn.w[02]", 0.5, 1.5),
    ("*", -0.5, 0.5),
)


class Case:
    """What to run.

    outputs:      layer(s) to infer, one at a time, before training.
    cost:         layer(s) to train on; by default a fixed probe of the outputs.
    optimizer:    by default plain SGD.
    extra_layers: passed to the trainer.
    fields:       the `field` argument of infer.
    passes:       passes of training; 0 only tests, None only infers.
    batch_sizes:  the batches of one pass. The first is also the one inferred.
    ranges:       tried before DEFAULT_RANGES.
    saved:        also observe what trainer.save_parameter_to_tar writes.
    initial:      observe only the statistics of freshly initialised parameters.
    omit:         patterns of observations to leave out.
    """

    def __init__(
        self,
        outputs=(),
        cost=None,
        optimizer=None,
        extra_layers=(),
        fields=("value",),
        passes=1,
        batch_sizes=(5, 3, 4),
        ranges=(),
        saved=False,
        initial=False,
        omit=(),
    ):
        self.outputs = _as_list(outputs)
        self.costs = [] if cost is None else _as_list(cost)
        self.optimizer = optimizer
        self.extra_layers = _as_list(extra_layers)
        self.fields = list(fields)
        self.passes = passes
        self.batch_sizes = batch_sizes
        self.ranges = tuple(ranges) + DEFAULT_RANGES
        self.saved = saved
        self.initial = initial
        self.omit = omit


def variants(**options):
    """Turn f(paddle, feed, option) into one case per keyword, named f_<keyword>."""

    def decorate(function):
        function.variants = options
        return function

    return decorate


def discover(topic):
    """Return {"topic/name": function(paddle, feed)}, sorted by name."""
    module = importlib.import_module(f"conformance.cases.{topic}")
    cases = {}
    for name, function in inspect.getmembers(module, inspect.isfunction):
        if function.__module__ == module.__name__ and not name.startswith("_"):
            cases.update(_expand(f"{topic}/{name}", function))
    return dict(sorted(cases.items()))


def recorded(name):
    """Return {observation: nested lists} as the original gave it for a case."""
    return json.loads((HERE / "expected" / f"{name}.json").read_text())


def observe(paddle, name, function):
    """Run one case in this process and return {observation: array}."""
    rng = np.random.RandomState(zlib.crc32(name.encode("ascii")))
    feed = Feed(paddle, rng)
    case = function(paddle, feed)
    batches = [feed.batch(size) for size in case.batch_sizes]
    costs = case.costs
    if not costs and case.passes is not None:
        costs = [_probe(paddle, case.outputs)]

    parameters = paddle.parameters.create(case.outputs + costs + case.extra_layers)
    names = [n for n in sorted(parameters.names()) if not n.startswith(PROBE)]
    seen = {"shape/" + n: np.array(parameters.get_shape(n)) for n in names}

    if case.initial:
        _make_trainer(paddle, case, costs, parameters)
        for n in names:
            values = parameters.get(n)
            seen["initial/" + n] = np.array([values.mean(), values.std()])
        return seen

    start = _randomize(parameters, case.ranges, rng)
    seen.update(_infer(paddle, case, parameters, batches[0], feed.feeding))
    if case.passes is None:
        return _without(seen, case.omit)

    def changes(prefix, source):
        return {prefix + n: np.ravel(source.get(n)) - start[n].ravel() for n in names}

    trainer = _make_trainer(paddle, case, costs, parameters)
    if case.passes:
        seen.update(_train(paddle, trainer, case.passes, batches, feed.feeding))
        seen.update(changes("change/", parameters))
    if case.saved:
        seen.update(changes("saved_change/", _save_and_load(paddle, trainer)))
    seen.update(_test(trainer, batches, feed.feeding))
    return _without(seen, case.omit)


def _as_list(layers):
    return list(layers) if isinstance(layers, (list, tuple)) else [layers]


def _expand(name, function):
    if not hasattr(function, "variants"):
        return {name: function}

    def bind(option):
        return lambda paddle, feed: function(paddle, feed, option)

    return {f"{name}_{key}": bind(option) for key, option in function.variants.items()}


def _probe(paddle, outputs):
    """A fixed cost whose gradient differs in every row and column of the outputs."""
    projected = paddle.layer.fc(
        name=PROBE,
        input=outputs,
        size=2,
        act=paddle.activation.Tanh(),
        bias_attr=False,
        param_attr=[
            paddle.attr.Param(name=f"{PROBE}{i}", is_static=True) for i in range(len(outputs))
        ],
    )
    return paddle.layer.sum_cost(name=PROBE + "_cost", input=projected)


def _randomize(parameters, ranges, rng):
    values = {}
    for name in sorted(parameters.names()):
        shape = parameters.get_shape(name)
        if name.startswith(PROBE):
            high = shape[0] ** -0.5
            low = -high
        else:
            low, high = next(r[1:] for r in ranges if fnmatch.fnmatchcase(name, r[0]))
        values[name] = rng.uniform(low, high, shape).astype(np.float32)
        parameters.set(name, values[name].copy())
    return values


def _infer(paddle, case, parameters, rows, feeding):
    seen = {}
    for index, layer in enumerate(case.outputs):
        result = paddle.infer(
            output_layer=layer,
            parameters=parameters,
            input=rows,
            feeding=feeding,
            field=case.fields,
        )
        arrays = [result] if len(case.fields) == 1 else result
        for field, array in zip(case.fields, arrays, strict=False):
            seen[f"infer/{index}/{field}"] = np.array(array)
    return seen


def _make_trainer(paddle, case, costs, parameters):
    optimizer = case.optimizer or paddle.optimizer.Momentum(
        momentum=0.0, learning_rate=LEARNING_RATE
    )
    return paddle.trainer.SGD(
        cost=costs[0] if len(costs) == 1 else list(costs),
        parameters=parameters,
        update_equation=optimizer,
        extra_layers=case.extra_layers or None,
    )


def _train(paddle, trainer, passes, batches, feeding):
    series = collections.defaultdict(list)

    def add_metrics(prefix, event):
        for key, value in event.metrics.items():
            series[prefix + key].append(float(value))

    def on_event(event):
        if isinstance(event, paddle.event.EndIteration):
            series["batch/cost"].append(float(event.cost))
            add_metrics("batch/metrics/", event)
        elif isinstance(event, paddle.event.EndPass):
            add_metrics("pass/metrics/", event)

    trainer.train(
        reader=lambda: iter(batches), num_passes=passes, event_handler=on_event, feeding=feeding
    )
    return {key: np.array(values) for key, values in series.items()}


def _test(trainer, batches, feeding):
    result = trainer.test(reader=lambda: iter(batches), feeding=feeding)
    seen = {"test/metrics/" + key: np.array(float(v)) for key, v in result.metrics.items()}
    seen["test/cost"] = np.array(float(result.cost))
    return seen


def _save_and_load(paddle, trainer):
    archive = io.BytesIO()
    trainer.save_parameter_to_tar(archive)
    archive.seek(0)
    return paddle.parameters.Parameters.from_tar(archive)


def _without(seen, patterns):
    return {
        key: value
        for key, value in seen.items()
        if not any(fnmatch.fnmatchcase(key, pattern) for pattern in patterns)
    }
