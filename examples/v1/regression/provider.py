"""Points on the line y = 2x + 0.3."""

import random

from paddle.trainer.PyDataProvider2 import dense_vector, provider


def start(settings, count, **unused):
    settings.count = count
    settings.chance = random.Random(1)


@provider(input_types={"x": dense_vector(1), "y": dense_vector(1)}, init_hook=start)
def points(settings, filename):
    for _ in range(settings.count):
        x = settings.chance.random()
        yield {"x": [x], "y": [2 * x + 0.3]}
