"""Hashes of many strings at once. Saved models depend on their values, which must never change."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)


def mixed(values: NDArray[Any], salts: Any) -> Hashes:
    """Return a hash of each pair of integers. It is the finaliser of SplitMix64."""
    x: Hashes = values.astype(np.uint64) + np.array(salts, np.uint64, ndmin=1) * _GOLDEN
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        x ^= x >> np.uint64(shift)
        x *= np.uint64(factor)
    x ^= x >> np.uint64(31)
    return x


def of_strings(data: bytes, starts: NDArray[Any], lengths: NDArray[Any]) -> Hashes:
    """Return a hash of each slice of `data`, which is read eight bytes at a time."""
    words = np.ndarray(len(data) + 1, "<u8", data + bytes(8), strides=(1,))
    counts = np.maximum((lengths + 7) // 8, 1)
    firsts = np.cumsum(counts) - counts
    places = 8 * (np.arange(counts.sum()) - np.repeat(firsts, counts))
    left = np.repeat(lengths, counts) - places
    parts = mixed(words[np.repeat(starts, counts) + places] & _MASKS[np.minimum(left, 8)], left)
    return np.add.reduceat(parts, firsts)
