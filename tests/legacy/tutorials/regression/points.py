import random

from paddle.trainer.PyDataProvider2 import *

random.seed(1)


@provider(input_types=[dense_vector(1), dense_vector(1)], use_seq=False)
def on_the_line(settings, unused):
    for x in (random.random() for _ in xrange(2000)):
        yield [x], [2 * x + 0.3]
