"""An empty sequence pools to zeros."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    x = t.rows("x", 3, lod=1, lengths="empty")
    t.fit(
        *[layers.sequence_pool(x, kind) for kind in ("sum", "average", "sqrt", "max")],
        optimizer=fluid.optimizer.SGD(0.01),
    )
