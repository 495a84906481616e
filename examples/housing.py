"""Linear regression: the smallest complete program.

The data is housing.data, the Boston table: on each line 13 features of a town and its median house
price, in thousands of dollars. The last fifth of the rows are the test. The twelfth feature, which
is derived from the town's racial make-up, is left out.
"""

import math
import random

import numpy as np

import _common
import sampan as paddle
from sampan import data_type, layer

COLUMNS = 14
FEATURES = [*range(11), 12]


def read(options):
    rows = []
    for block in _common.read_sentences(options, "*.data"):
        for where, line in block:
            try:
                rows.append(np.array(line.split(), float).reshape(COLUMNS))
            except ValueError:
                raise paddle.DataError(f"{where}: expected 14 numbers, got {line[:80]!r}") from None
    if len(rows) < 2:
        raise paddle.DataError("training and testing need at least 2 rows")
    return np.array(rows)


def main(options):
    rows = read(options)
    boundary = int(0.8 * len(rows))
    features, prices = rows[:, FEATURES], rows[:, -1:]
    mean, spread = features[:boundary].mean(axis=0), features[:boundary].std(axis=0)
    samples = list(zip((features - mean) / np.where(spread > 0, spread, 1), prices, strict=True))
    train, test = samples[:boundary], samples[boundary:]

    town = layer.data("town", data_type.dense_vector(len(FEATURES)))
    price = layer.data("price", data_type.dense_vector(1))
    guess = layer.fc(town, 1, act=paddle.activation.Linear())
    cost = layer.square_error_cost(guess, price)

    optimizer = paddle.optimizer.Momentum(momentum=0, learning_rate=0.001)
    trainer = paddle.trainer.SGD(cost, paddle.parameters.create(cost), optimizer)
    trainer.train(paddle.batch(paddle.reader.shuffle(lambda: train, 500), 2), options.passes)
    for name, part in (("training", train), ("test", test)):
        print(f"{name} RMSE {math.sqrt(trainer.test(_common.batches(part, 100)).cost):.3f}")


def generate(folder):
    """Write towns whose price is a linear function of two features."""
    towns = [[random.uniform(0, 10) for _ in range(COLUMNS - 1)] for _ in range(200)]
    np.savetxt(folder / "housing.data", [[*town, 20 + 2 * town[5] - town[12]] for town in towns])


if __name__ == "__main__":
    _common.run(main, _common.command_line(__doc__, passes=30, size=None), generate)
