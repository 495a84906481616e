"""Odd and even windows, with zeros beyond the ends."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    x = layers.embedding(t.ids("word", 9, lod=1), [9, 3], is_sparse=True)
    t.fit(
        *[
            fluid.nets.sequence_conv_pool(x, 2, size, act="tanh", pool_type="sqrt")
            for size in (3, 4)
        ]
    )
