from itertools import permutations

from paddle.trainer.PyDataProvider2 import *

WORDS = integer_value_sequence(6)


@provider(input_types={"source": WORDS, "target": WORDS, "next": WORDS}, pool_size=50000)
def reversals(settings, name):
    for pair in map(list, permutations([3, 4, 5], 2)) * 8:
        yield {"source": pair, "target": [0] + pair[::-1], "next": pair[::-1] + [1]}


@provider(input_types={"source": WORDS, "number": integer_value_sequence(100)})
def sources(settings, name):
    yield {"source": [3, 4], "number": [70]}
    yield {"source": [5, 3], "number": [71]}
