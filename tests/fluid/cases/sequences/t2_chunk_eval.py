"""Chunks in the IOB scheme, with tag 4 outside, and the metric that sums them."""

import numpy as np
import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    guess, truth = t.ids("guess", 5, 1, "long"), t.ids("truth", 5, 1, "long")
    results = layers.chunk_eval(guess, truth, "IOB", 2)
    same, metric = layers.chunk_eval(truth, truth, "IOB", 2), fluid.metrics.ChunkEvaluator()
    for batch in range(6):
        metric.update(
            *[np.array(x) for x in t.run(f"batch {batch}", [*results, *same], batch)[3:6]]
        )
    t.note("metric", np.array(metric.eval(), "float64").ravel())
