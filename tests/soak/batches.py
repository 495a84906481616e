"""Turns a good batch into an unusual or a bad one."""

import enum
import math
import pickle
from typing import NamedTuple

import numpy as np

from sampan.data_type import DataType

FAR_IDS = (-2, 2**31, 2**32, 2**63 - 1, -(2**63))


class Expect(enum.Enum):
    SAME = "what the good batch gives"
    REFUSAL = "an error"
    REFERENCE = "what the reference gives, be it an error"
    REFERENCE_OR_REFUSAL = "the result of the reference, or an error"
    SURVIVAL = "any result or error, as rounding or overflow decides"


class Column(NamedTuple):
    position: int
    type: object


class Batch(NamedTuple):
    title: str
    samples: list
    expect: Expect


def mutated(samples, columns, random):
    """One random variation of `samples`, of which the network reads `columns`."""
    change = random.choice(CHANGES)
    changed, expect = change([list(sample) for sample in samples], columns, random)
    return Batch(change.__name__, changed, expect)


def _map_rows(entry, level, function):
    return [_map_rows(x, level - 1, function) for x in entry] if level else function(entry)


def _replace_rows(samples, column, function):
    """Returns whether there was a row to replace."""
    seen = []

    def replace(row):
        seen.append(row)
        return function(row)

    for sample in samples:
        sample[column.position] = _map_rows(sample[column.position], column.type.seq_type, replace)
    return bool(seen)


def _resize(samples, columns, length):
    for sample in samples:
        for column in columns:
            if column.type.seq_type:
                steps = list(sample[column.position])
                sample[column.position] = (steps * length)[:length]


def one_sample(samples, columns, random):
    return [random.choice(samples)], Expect.REFERENCE


def many_samples(samples, columns, random):
    count = random.choice([17, 33, 65, 130] * 3 + [1025])
    # Plain kernels under a sanitizer need many minutes for a thousand images.
    most = max(17, 2**19 // len(pickle.dumps(samples[0])))
    return random.choices(samples, k=min(count, most)), Expect.REFERENCE


def one_empty_sample(samples, columns, random):
    _resize([random.choice(samples)], columns, 0)
    return samples, Expect.REFERENCE


def only_empty_samples(samples, columns, random):
    _resize(samples, random.choice([columns, [random.choice(columns)]]), 0)
    return samples, Expect.REFERENCE


def empty_parts(samples, columns, random):
    for column in columns:
        for sample in samples:
            if column.type.seq_type == 2:
                sample[column.position] = [[], *sample[column.position][1:]]
    return samples, Expect.REFERENCE


def one_long_sample(samples, columns, random):
    _resize([random.choice(samples)], columns, random.choice([70, 300]))
    # A long recurrence can magnify rounding errors without bound.
    return samples, Expect.SURVIVAL


def mismatched_lengths(samples, columns, random):
    _resize([random.choice(samples)], [random.choice(columns)], random.randint(0, 9))
    return samples, Expect.REFERENCE


def shuffled_column(samples, columns, random):
    """The total of the lengths stays, so only a check of each sample can tell."""
    position = random.choice(columns).position
    entries = [sample[position] for sample in samples]
    random.shuffle(entries)
    for sample, entry in zip(samples, entries, strict=True):
        sample[position] = entry
    return samples, Expect.REFERENCE


def other_containers(samples, columns, random):
    def strided(row):
        return np.repeat(np.asarray(row, np.float64), 2)[::2]

    forms = {
        DataType.Dense: [strided, lambda row: np.asarray(row, ">f8"), tuple],
        DataType.Index: [np.int64, np.int32],
    }
    for column in columns:
        flat = column.type.type != DataType.Dense or column.type.seq_type
        if flat or np.ndim(samples[0][column.position]) == 1:
            _replace_rows(samples, column, random.choice(forms.get(column.type.type, [tuple])))
    return list(map(tuple, samples)), Expect.SAME


def invalid_rows(samples, columns, random):
    column = random.choice(columns)
    size = column.type.dim
    no_ids = [2**63, 2**64, 1.5, math.nan, None, "1", b"1", 1j]
    ids = [*no_ids, size, *FAR_IDS]
    rows = {
        DataType.Index: no_ids,
        DataType.Dense: [[], ["a"] * size, [None] * size, [1j] * size, np.full(size, 1j)],
        DataType.SparseNonValue: [[0, bad] for bad in ids],
        DataType.SparseValue: [[(0,)], [(0, "a")], [(0, None)], *([(bad, 1.0)] for bad in ids)],
    }[column.type.type]
    row = random.choice([*rows, None, "text", object()])
    replaced = _replace_rows([random.choice(samples)], column, lambda _: row)
    return samples, Expect.REFUSAL if replaced else Expect.SAME


def ids_out_of_range(samples, columns, random):
    """Only a layer that uses an id checks it."""
    for column in random.sample(columns, len(columns)):
        if column.type.type == DataType.Index:
            far = [column.type.dim, *FAR_IDS]
            _replace_rows([random.choice(samples)], column, lambda _, far=far: random.choice(far))
            # A pass may take a lookup out of a group, and so meet an id that no step would.
            return samples, Expect.REFERENCE_OR_REFUSAL
    return samples, Expect.REFERENCE


def missing_column(samples, columns, random):
    del random.choice(samples)[max(column.position for column in columns) :]
    return samples, Expect.REFUSAL


def other_widths(samples, columns, random):
    column = random.choice(columns)
    size = column.type.dim
    shape = random.choice([size + 1, size - 1, 2 * size, (size, 1), (2, size), (3, 5), (0, size)])
    if getattr(image := samples[0][column.position], "ndim", 0) == 3:
        shape = random.choice([len(image)] * 5 + [5]), random.randint(0, 14), random.randint(0, 14)
    some = random.choice([samples, samples, [random.choice(samples)]])
    values = np.random.default_rng(random.getrandbits(32))
    _replace_rows(some, column, lambda _: values.uniform(0, 1, shape))
    return samples, Expect.REFERENCE


def wrong_nesting(samples, columns, random):
    column, source = random.choice(columns), random.choice(columns)
    endless = []
    endless.append(endless)
    change = random.choice(
        [
            lambda sample: [sample[column.position]],
            lambda sample: sample[source.position],
            lambda sample: endless,
            lambda sample: {0: 1},
            lambda sample: np.zeros(()),
            lambda sample: 0,
        ]
    )
    for sample in random.choice([samples, [random.choice(samples)]]):
        sample[column.position] = change(sample)
    return samples, Expect.SURVIVAL


def extreme_values(samples, columns, random):
    column = random.choice(columns)
    value = random.choice([math.nan, math.inf, -math.inf, 3e38, -3e38, 1e19, 3e9, 1e-44, 0, -1])
    last, share = column.type.dim - 1, random.choice([0.2, 1])

    def dense(row):
        items = [value if random.random() < share else x for x in np.ravel(row)]
        return np.reshape(items, np.shape(row))

    replace = {
        DataType.Dense: dense,
        DataType.Index: lambda _: random.choice([-1, 0, last]),
        DataType.SparseNonValue: lambda _: random.choice([[], [last, 0, last] * 9]),
        DataType.SparseValue: lambda _: random.choice([[], [(last, value), (0, 1), (last, 1)]]),
    }[column.type.type]
    _replace_rows(random.choice([samples, [random.choice(samples)]]), column, replace)
    return samples, Expect.SURVIVAL


CHANGES = [
    one_sample,
    many_samples,
    one_empty_sample,
    only_empty_samples,
    empty_parts,
    one_long_sample,
    mismatched_lengths,
    shuffled_column,
    other_containers,
    ids_out_of_range,
    missing_column,
    wrong_nesting,
    *[other_widths, invalid_rows] * 2,
    *[extreme_values] * 3,
]
