"""The cosine of a user's and a film's features, scaled to a rating."""

from paddle.fluid import layers, nets


def case(t):
    def rows(name, count, **options):
        return layers.embedding(t.ids(name, count, **options), [count, 4], is_sparse=True)

    user = [layers.fc(rows(name, 5), 3) for name in ("user", "age")]
    genres = layers.sequence_pool(rows("genres", 6, lod=1), "sum")
    title = nets.sequence_conv_pool(
        rows("title", 9, lod=1, lengths="b"), 3, 3, act="tanh", pool_type="sum"
    )
    sides = [layers.fc(layers.concat(x, axis=1), 5, act="tanh") for x in (user, [genres, title])]
    rating = layers.scale(layers.cos_sim(*sides), 5.0)
    t.train(layers.mean(layers.square_error_cost(rating, t.reals("score", [1]))), [rating])
