"""Greedy CTC decoding, and an evaluator whose sums last until they are reset."""

import numpy as np
import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    decoded = layers.ctc_greedy_decoder(t.reals("x", [4], lod=1, lengths="long"), blank=3)
    label = layers.cast(t.ids("label", 3, 1, "short", dtype="int32"), "int64")
    plain = fluid.evaluator.EditDistance(decoded, label)
    lenient = fluid.evaluator.EditDistance(decoded, label, ignored_tokens=[0])
    t.start()
    for turn, batches in enumerate([[0, 1], [2]]):
        plain.reset(t.exe)
        if turn == 0:
            lenient.reset(t.exe)
        for batch in batches:
            t.run(f"batch {batch}", [decoded, *plain.metrics, *lenient.metrics], batch)
        t.note(f"turn {turn}", np.array([plain.eval(t.exe), lenient.eval(t.exe)]))
