"""The AUC of all batches so far and of the last two, in the program and in Python."""

import numpy as np
import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    p, label = (
        layers.softmax(t.reals("x", [2], lod=1, lengths="long")),
        t.ids("label", 2, 1, "long"),
    )
    total, recent, _ = layers.auc(p, label, num_thresholds=15, slide_steps=2)
    metric = fluid.metrics.Auc("auc", num_thresholds=15)
    t.start()
    for batch in range(4):
        results = t.run(f"batch {batch}", [total, recent, p], batch)
        metric.update(np.array(results[2]), np.array(t.tensor("label", batch)))
    t.note("metric", float(metric.eval()))
