"""Texts as hashes of their words, of their pairs of words and of their runs of characters."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan._base import hashing
from sampan._feed.ragged import Ragged
from sampan.text import tokenize

CHARACTERS = 4  # in a run
WORD, PAIR, RUN = range(3)  # the two highest of a key's 32 bits

_BLOCK_CHARACTERS = 1 << 20


def blocks(texts: Iterable[str]) -> Iterator[list[str]]:
    """Yield at least one list of texts, none of which takes much memory to encode."""
    block: list[str] = []
    size = 0
    for text in texts:
        if size > _BLOCK_CHARACTERS:
            yield block
            block, size = [], 0
        block.append(text)
        size += len(text) + 64
    yield block


def encode(texts: list[str], with_runs: bool) -> tuple[Ragged, Ragged]:
    """Return each text's words as keys, and its distinct n-grams as rows of a key and a count."""
    tokens = list(map(tokenize, texts))
    counts = np.fromiter(map(len, tokens), np.int64, len(tokens))
    lines = [" ".join(["", *words, ""]) if words else "" for words in tokens]
    joined, rows = "".join(lines), np.arange(len(texts), dtype=np.uint64)
    data = joined.encode(errors="surrogatepass")
    spaces = np.flatnonzero(np.frombuffer(data, np.uint8) == ord(" "))
    lengths = np.diff(spaces) - 1
    words = hashing.of_strings(data, spaces[:-1][lengths > 0] + 1, lengths[lengths > 0])
    offsets, owners = np.cumsum([0, *counts]), np.repeat(rows, counts)
    before = np.roll(words, 1)
    before[offsets[:-1][counts > 0]] = 0  # the first word is paired with the start
    keys = [_keys(words, WORD), _keys(hashing.mixed(words, before), PAIR)]
    places = [owners, owners]
    if with_runs:
        codes = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), "<u4")
        owners = np.repeat(rows, list(map(len, lines)))
        count = max(len(codes) - CHARACTERS + 1, 0)
        runs = np.zeros(count, np.uint64)
        for start in range(CHARACTERS):
            runs = hashing.mixed(runs, codes[start : start + count])
        is_inside = owners[:count] == owners[CHARACTERS - 1 :]
        keys.append(_keys(runs[is_inside], RUN))
        places.append(owners[:count][is_inside])
    entries = np.concatenate(places) << np.uint64(32) | np.concatenate(keys)
    entries, repeats = np.unique(entries, return_counts=True)
    starts = np.append(np.searchsorted(entries, rows << np.uint64(32)), len(entries))
    ngrams = np.column_stack([entries.astype(np.uint32), repeats.astype(np.uint32)])
    return Ragged(keys[0], [offsets]), Ragged(ngrams, [starts])


def positions(known: NDArray[Any], keys: NDArray[Any]) -> NDArray[np.int32]:
    """Return where each key is among the sorted `known`, counted from 1, or else 0."""
    if not len(known):
        return np.zeros(len(keys), np.int32)
    order = np.argsort(keys)  # a search in order stays in the cache
    found = np.empty(len(keys), np.int32)
    found[order] = np.minimum(np.searchsorted(known, keys[order]), len(known) - 1)
    return np.where(known[found] == keys, found + 1, 0).astype(np.int32)


def _keys(hashes: hashing.Hashes, kind: int) -> NDArray[np.uint32]:
    return (hashes >> np.uint64(34)).astype(np.uint32) | np.uint32(kind << 30)
