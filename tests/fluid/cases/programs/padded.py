"""Sequences padded to a fixed length, with attention over the steps under a mask."""

from paddle.fluid import layers


def case(t):
    x, lengths = layers.sequence_pad(t.rows("x", 4, lod=1), layers.zeros([1], "float32"), maxlen=5)
    mask = layers.sequence_mask(lengths, maxlen=5, dtype="float32")
    query = layers.fc(x, 4, num_flatten_dims=2)
    scores = layers.matmul(query, x, transpose_y=True, alpha=0.5)
    scores += layers.expand(layers.unsqueeze(mask * 50 - 50, [1]), [1, 5, 1])
    mixed = layers.elementwise_mul(layers.matmul(layers.softmax(scores), x), mask, axis=0)
    mean = layers.elementwise_div(
        layers.reduce_sum(mixed, 1), layers.cast(lengths, "float32"), axis=0
    )
    first = layers.squeeze(layers.slice(mixed, [1], [0], [1]), [1])
    t.fit(layers.reduce_max(layers.stack([mean, first], 1), 1), layers.reduce_mean(mean, 0))
