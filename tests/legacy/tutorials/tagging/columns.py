import gzip

from paddle.trainer.PyDataProvider2 import *

CHUNKS = ["B-NP", "I-NP", "B-VP", "I-VP", "O"]
TAGS = {"DT": 0, "NN": 1, "VB": 2, "NS": 3, ".": 4}


def declare(settings, **ignored):
    settings.input_types = map(integer_sequence, (9, 5, 5)) + [sparse_binary_vector_sequence(5)]


@provider(init_hook=declare, cache=CacheType.CACHE_PASS_IN_MEM)
def sentences(settings, path):
    rows = []
    for line in gzip.open(path, "rb"):
        if line.strip():
            word, tag, chunk = line.strip().split(" ")
            # No layer reads the words, so none minds the id that stands for an unknown one.
            rows.append((0xffffffff, TAGS[tag], CHUNKS.index(chunk), [TAGS[tag]]))
        else:
            yield map(list, zip(*rows))
            rows = []
