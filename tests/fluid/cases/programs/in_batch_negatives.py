"""Every query against every document of the batch, which multiplies and moves along the rows."""

from paddle.fluid import layers


def case(t):
    query, text = (layers.sequence_pool(t.rows(x, 3, lod=1, lengths=x), "sum") for x in "ab")
    scores = layers.matmul(layers.l2_normalize(query, 0), text, transpose_y=True)
    best = layers.argmax(scores)
    outputs = (
        layers.softmax(scores),
        layers.matmul(query, text, True),
        layers.slice(text, [0], [0], [2]),
    )
    t.train(layers.sums([layers.mean(layers.square(x)) for x in outputs]), [best, *outputs])
