"""The network of each conformance case, with its values and a batch."""

import zlib
from typing import NamedTuple

import numpy as np

import sampan as paddle
from conformance import harness
from conformance.feed import Feed

CASES = {
    name: function
    for topic in sorted(path.name for path in (harness.HERE / "expected").iterdir())
    for name, function in harness.discover(topic).items()
}


class Network(NamedTuple):
    outputs: list
    parameters: object
    rows: list
    feeding: dict


def build(name):
    """Return a case's network. Its outputs include its costs."""
    rng = np.random.RandomState(zlib.crc32(name.encode("ascii")))
    feed = Feed(paddle, rng)
    with paddle.scope():
        case = CASES[name](paddle, feed)
    outputs = case.outputs + case.costs
    parameters = paddle.parameters.create(outputs)
    rows = feed.batch(case.batch_sizes[0])
    harness._randomize(parameters, case.ranges, rng)
    return Network(outputs, parameters, rows, feed.feeding)
