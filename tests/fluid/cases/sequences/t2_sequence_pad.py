"""Padding to a fixed length, and the mask that goes with it."""

import numpy as np
from paddle.fluid import layers

from fluid.kit import bowl


def case(t):
    zero = layers.assign(np.array([0], "float32"))
    padded, lengths = layers.sequence_pad(t.rows("x", 2, lod=1), zero, maxlen=5)
    t.train(
        bowl(padded), [padded, lengths, layers.sequence_mask(lengths, maxlen=5, dtype="float32")]
    )
