"""CTC on raw scores, with the first class as the blank."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    costs = layers.warpctc(
        t.rows("x", 4, lod=1, lengths="long"), t.ids("label", 4, 1, "short", dtype="int32", low=1)
    )
    t.train(layers.mean(costs), [costs], fluid.optimizer.SGD(0.1))
