"""The option divides the gradient by the length, but not the cost."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    scores, label = (
        t.rows("x", 4, lod=1, lengths="long"),
        t.ids("label", 3, 1, "short", dtype="int32"),
    )
    costs = layers.warpctc(scores, label, blank=3, norm_by_times=True)
    t.train(layers.reduce_sum(costs), [costs], fluid.optimizer.SGD(0.2))
