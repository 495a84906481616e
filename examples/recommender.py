"""A two-tower recommender: a rating is the cosine between a user's vector and a film's.

The data holds ratings.csv (userId, movieId, rating) and movies.csv (movieId, title, genres), like
MovieLens. Every tenth rating is kept for the test.
"""

import math
import random
import tempfile
from pathlib import Path

import _common
import sampan as paddle
from sampan import activation, data_type, layer
from sampan.text import Vocabulary, tokenize

REACH = 3.0  # how far from the mean rating a prediction can be
DROPOUT = 0.3
RATE = 0.01


def read(options, name, columns, types=None):
    _, lines = _common.read_lines(options, name)
    with tempfile.TemporaryDirectory() as folder:  # the table may be inside an archive
        path = Path(folder, name)
        path.write_text("\n".join(lines), encoding="utf-8")
        return list(paddle.reader.table(path, columns, types)())


def network(users, films, genres, words, size):
    def vectors(name, kind, vocabulary):
        table = paddle.attr.Param(initial_std=0.01)
        return layer.embedding(layer.data(name, kind(len(vocabulary))), size, param_attr=table)

    def mean_vector(name, vocabulary):
        each = vectors(name, data_type.integer_value_sequence, vocabulary)
        return layer.pooling(each, paddle.pooling.Avg())

    def tower(*parts):
        bias = paddle.attr.Param(initial_std=0.3)  # a cosine near the zero vector is erratic
        joined = layer.dropout(layer.concat(list(parts)), DROPOUT)
        return layer.fc(joined, size, act=activation.Tanh(), bias_attr=bias)

    user = tower(vectors("user", data_type.integer_value, users))
    film = tower(
        vectors("film", data_type.integer_value, films),
        mean_vector("genres", genres),
        mean_vector("title", words),
    )
    above_mean = layer.data("above_mean", data_type.dense_vector(1))
    return layer.square_error_cost(layer.cos_sim(user, film, scale=REACH), above_mean)


def score(trainer, samples):
    return {"RMSE": math.sqrt(trainer.test(_common.batches(samples, 1000)).cost)}


def main(options):
    catalogue = read(options, "movies.csv", ["movieId", "title", "genres"])
    ratings = read(options, "ratings.csv", ["userId", "movieId", "rating"], {"rating": float})
    test = ratings[::10]
    train, valid = _common.hold_out([r for i, r in enumerate(ratings) if i % 10], 0.05)

    # Rare films share the vector of "<unk>", as new ones do, but keep their genres and titles.
    users = Vocabulary.build([user] for user, _, _ in train)
    films = Vocabulary.build(([film] for _, film, _ in train), min_count=3)
    genres = Vocabulary.build(kinds.split("|") for _, _, kinds in catalogue)
    words = Vocabulary.build((tokenize(title) for _, title, _ in catalogue), min_count=10)
    details = {
        film: (genres.encode(kinds.split("|")), words.encode(tokenize(title)))
        for film, title, kinds in catalogue
    }
    mean = sum(stars for _, _, stars in train) / len(train)

    def sample(user, film, stars):
        return users[user], films[film], *details.get(film, ([], [])), [stars - mean]

    train, valid, test = ([sample(*rating) for rating in part] for part in (train, valid, test))
    cost = network(users, films, genres, words, options.size)
    trainer = _common.train(
        cost,
        paddle.parameters.create(cost),
        train,
        lambda trainer: score(trainer, valid),
        passes=options.passes,
        batch_size=256,
        rate=RATE,
    )
    _common.print_test(score(trainer, test))


def generate(folder):
    """Write 80 users' ratings of 60 films. Each user likes one of two genres."""
    films = [f"{i},Film {i} (1999),{('Comedy', 'Drama')[i % 2]}" for i in range(60)]
    pairs = random.sample([(user, film) for user in range(80) for film in range(60)], 4000)
    ratings = [f"{user},{film},{(4.5, 1.5)[(user + film) % 2]}" for user, film in pairs]
    (folder / "movies.csv").write_text("\n".join(["movieId,title,genres", *films]))
    (folder / "ratings.csv").write_text("\n".join(["userId,movieId,rating", *ratings]))


if __name__ == "__main__":
    _common.run(main, _common.command_line(__doc__, passes=4, size=32), generate)
