"""Every kind of pooling over time."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    x = t.rows("x", 3, lod=1)
    t.fit(
        *[
            layers.sequence_pool(x, kind)
            for kind in ("sum", "average", "sqrt", "max", "first", "last")
        ],
        layers.sequence_last_step(x),
        optimizer=fluid.optimizer.SGD(0.005),
    )
