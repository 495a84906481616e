"""A product for each sample, as in word2vec, and one with a parameter."""

from paddle.fluid import layers


def case(t):
    word = layers.reshape(t.rows("word", 3), [-1, 1, 3])
    others = layers.embedding(
        layers.reshape(t.ids("others", 7, shape=[4]), [-1, 1]), [7, 3], is_sparse=True
    )
    each = layers.matmul(word, layers.reshape(others, [-1, 4, 3]), transpose_y=True)
    table = layers.create_parameter([5, 3], "float32")
    t.fit(
        layers.reshape(each, [-1, 4]),
        layers.matmul(t.rows("query", 3), table, transpose_y=True, alpha=0.5),
    )
