"""Seeded damage to bytes, texts and JSON, for the fuzzing of the parsers that are in Python.

SAMPAN_FUZZ_SECONDS runs each target for that long, and SAMPAN_TEST_SEED chooses other inputs.
"""

import copy
import itertools
import os
import random
import struct
import time

EDGES = (0, 1, 2, 3, 7, -1, -2, 255, 2**16, 2**31 - 1, 2**31, 2**40, 2**63 - 1)
PIECES = (
    *"\0\t\n\r \"#%'(),-./019:;=E[\\]_e{|}",
    *("\r\n", "\n\n", '""', "\x1b[1m", "\x1c", "\x85", "\xa0", "\xb2", "\xdf", "\u0130", "\u0301"),
    *("\u0663", "\u2028", "\u2212", "\u5e74", "\ufeff", "\uff11", "\U0001f6f6", "..", "9" * 25),
    *("0x10", "1,234", "1e400", "NA", "nan", "inf", "null", "true", "Total", "sep=", "\\ud800"),
)
VALUES = (
    *(None, True, False, "", "a", "\0", "\ud800", "a" * 300, 0.5, -0.0, 1e39, 1e308, 10**400),
    *(float("nan"), float("inf"), [], [[]], [None], [""], [0], {}, {"": {}}, *EDGES),
)


def rounds(name, count, share=1.0):
    """Yield generators with seeds of their own: `count` of them, or for a share of the time."""
    seed, seconds = os.environ.get("SAMPAN_TEST_SEED", "0"), os.environ.get("SAMPAN_FUZZ_SECONDS")
    end = time.monotonic() + share * float(seconds or 0)
    for number in itertools.count():
        if number >= count and time.monotonic() >= end:
            return
        yield random.Random(f"{seed} {name} {number}")


def _edited(whole, chance, piece):
    for _ in range(chance.choice([1, 1, 1, 2, 3, 6])):
        new, start = piece(), chance.randint(0, len(whole))
        end, other = start + chance.choice([1, 1, 2, 8, 40]), chance.randint(0, len(whole))
        before, after = whole[:start], whole[start:]
        overwritten = before + new + after[len(new) :]
        whole = chance.choice(
            [
                *[overwritten] * 6,
                *[before + new + after] * 3,
                *[before + whole[end:]] * 2,
                before + whole[other : other + end - start] + after,
                before + whole[start:end] * chance.choice([2, 50]) + after,
                before,
            ]
        )
    return whole


def damaged_text(text, chance):
    return _edited(text, chance, lambda: chance.choice(PIECES))


def damaged_bytes(data, chance):
    def piece():
        number = struct.pack("<q", chance.choice(EDGES))[: chance.choice([1, 4, 8])]
        return chance.choice([chance.randbytes(1), number, chance.choice(PIECES).encode()])

    return _edited(data, chance, piece)


def damaged_json(whole, chance):
    """Return a copy with a few members changed. A long list gets no more than a short one."""
    root = [copy.deepcopy(whole)]
    for _ in range(chance.choice([1, 1, 1, 2, 3])):
        parent, key = _place(root, chance)
        value, action = parent[key], chance.random()
        if action < 0.15 and parent is not root:
            del parent[key]
        elif action < 0.3:
            other, its_key = _place(root, chance)
            parent[key] = copy.deepcopy(other[its_key])
        elif action < 0.6 and isinstance(value, str):
            parent[key] = damaged_text(value, chance)
        elif action < 0.6 and isinstance(value, list):
            parent[key] = copy.deepcopy(chance.choice([value[1:], value[::-1], value + value[:1]]))
        elif action < 0.6 and type(value) is int:
            parent[key] = chance.choice([value - 1, value + 1, 2 * value, *EDGES])
        else:
            parent[key] = copy.deepcopy(chance.choice(VALUES))
    return root[0]


def _place(root, chance):
    parent, key = root, 0
    while isinstance(value := parent[key], list | dict) and value:
        if chance.random() < (0.02 if parent is root else 0.2):
            break
        parent, key = (
            value,
            chance.choice(list(value) if type(value) is dict else range(len(value))),
        )
    return parent, key
