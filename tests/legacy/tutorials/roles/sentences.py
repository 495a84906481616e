"""A word's role is its side of the marked word: before, itself or after."""
import os
import struct

from paddle.trainer.PyDataProvider2 import *

LENGTH = 5


@provider(input_types=dict(word=integer_value_sequence(6), mark=integer_value_sequence(2),
                           role=integer_value_sequence(3)),
          calc_batch_size=lambda columns: len(columns[0]), cache=CacheType.CACHE_PASS_IN_MEM)
def marked(settings, name):
    for n in xrange(40):
        verb = n % LENGTH
        yield dict(word=[(n / LENGTH + i) % 6 for i in range(LENGTH)],
                   mark=[int(i == verb) for i in range(LENGTH)],
                   role=[cmp(i, verb) + 1 for i in range(LENGTH)])


if __name__ == "__main__":
    os.mkdir("given")
    with open("given/emb", "w") as table:
        table.write(struct.pack("iil24f", 0, 4, 24, *[n / 24.0 for n in range(24)]))
