"""Reads the files that prepare.py writes."""

from paddle.trainer.PyDataProvider2 import (
    CacheType,
    integer_value,
    integer_value_sequence,
    provider,
    sparse_binary_vector,
)

UNKNOWN = 0


def read_dictionary(path: str) -> dict[str, int]:
    with open(path, encoding="utf-8") as lines:
        return {line.split()[0]: number for number, line in enumerate(lines)}


def start(settings, dictionary, in_order, input_order, **unused):
    settings.dictionary, settings.in_order = dictionary, in_order
    kind = integer_value_sequence if in_order else sparse_binary_vector
    types = {"words": kind(len(dictionary)), "label": integer_value(2)}
    settings.input_types = {name: types[name] for name in input_order}


@provider(init_hook=start, cache=CacheType.CACHE_PASS_IN_MEM)
def reviews(settings, filename):
    with open(filename, encoding="utf-8") as lines:
        for line in lines:
            label, *words = line.split()
            ids = [settings.dictionary.get(word, UNKNOWN) for word in words]
            yield {"words": ids if settings.in_order else sorted(set(ids)), "label": int(label)}
