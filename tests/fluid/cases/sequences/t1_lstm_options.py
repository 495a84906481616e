"""Reversed, without peepholes, and with other activations."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    x = t.rows("x", 8, lod=1)
    plain, _ = layers.dynamic_lstm(x, 8, use_peepholes=False, is_reverse=True)
    other, _ = layers.dynamic_lstm(
        x, 8, candidate_activation="relu", gate_activation="sigmoid", cell_activation="sigmoid"
    )
    t.fit(plain, other, optimizer=fluid.optimizer.SGD(0.2))
