"""Run, it prints a table in which each link keeps one speed. Imported, it provides the table."""
import sys

from paddle.trainer.PyDataProvider2 import *

SPAN = 24


def rows(path):
    table = open(path)
    table.next()
    return [map(int, line.split(",")[1:]) for line in table]


def with_labels(settings, file_list, **ignored):
    settings.pool_size = sys.maxint
    settings.input_types = [dense_vector(SPAN)] + [integer_value(4)] * SPAN


@provider(init_hook=with_labels, should_shuffle=True)
def windows(settings, path):
    for speeds in rows(path) * 30:
        yield [[(speed - 2.5) / 5 for speed in speeds[:SPAN]]] + [speed - 1 for speed in speeds[SPAN:]]


@provider(input_types=[dense_vector(SPAN)], should_shuffle=False)
def latest(settings, path):
    for speeds in rows(path):
        yield [(speed - 2.5) / 5 for speed in speeds[-SPAN:]]


if __name__ == "__main__":
    print "link,readings"
    for link, speed in enumerate([4, 1]):
        print ",".join(map(str, [link] + [speed] * 2 * SPAN))
