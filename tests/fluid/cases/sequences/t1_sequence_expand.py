"""Rows, and whole sequences, repeated by another value's lengths."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    y, nested = t.reals("y", [1], lod=1, lengths="b"), t.reals("nested", [1], lod=2, lengths="b")
    row, sequence = t.rows("row", 2), t.rows("sequence", 2, lod=1)
    expanded = [
        layers.sequence_expand(row, y),
        layers.sequence_expand(sequence, y),
        layers.sequence_expand(sequence, nested, ref_level=0),
    ]
    t.fit(*expanded, optimizer=fluid.optimizer.SGD(0.005))
