"""Cuts texts into batches by their numbers of tokens, and decides how threads share them."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

# A batch that all threads share holds at most this many tokens for each, and one text more. With
# fewer, the threads meet too often; with more, the values between layers leave the cache.
TOKENS_PER_THREAD = 512
# A batch that one thread takes alone has values that fit that core's own cache. Each such batch
# reads all the weights, so many threads need longer ones to stay within the memory's bandwidth,
# and so does a model whose weights no cache holds.
STREAM_TOKENS = 132
_MOST_CACHED_WEIGHTS = 1 << 24
_STREAM_TOKENS_PER_THREAD = 32
# With fewer batches for each thread, waiting for the last one costs more than streams gain.
_FEWEST_BATCHES = 4
# One call of the engine gives each thread about a second of work, so that progress shows.
CALL_TOKENS = 8192  # at most
_CALL_PRODUCTS = 10**11


def calls(lengths: list[int], threads: int, weights: int) -> Iterator[list[range]]:
    """Yield the batches of each call of the engine, which hold the texts' numbers in order.

    All threads share a call's only batch. Where it has several, each runs on one thread.
    `weights` is the number by which each token is multiplied.
    """
    if sum(lengths) <= STREAM_TOKENS:
        yield [range(len(lengths))]
        return
    fewest = STREAM_TOKENS if weights <= _MOST_CACHED_WEIGHTS else 2 * STREAM_TOKENS
    tokens = max(fewest, min(_STREAM_TOKENS_PER_THREAD * threads, TOKENS_PER_THREAD))
    share = min(CALL_TOKENS, max(_CALL_PRODUCTS // weights, 2 * _FEWEST_BATCHES * tokens))
    for texts in _even_parts(lengths, range(len(lengths)), share * threads):
        own = lengths[texts.start : texts.stop]
        if sum(own) >= _FEWEST_BATCHES * threads * max(tokens, *own):
            # The threads get equal shares, and end on short batches so as to end together. The
            # shortest is the one that they run together before they part.
            rounds = math.ceil(sum(own) / tokens / threads - 0.5)
            yield _parts(lengths, texts, [2] * (rounds * threads) + [1] * (threads + 1))
        else:
            yield from ([one] for one in _even_parts(lengths, texts, TOKENS_PER_THREAD * threads))


def _even_parts(lengths: list[int], texts: range, most: int) -> list[range]:
    """Cut texts into runs of about equal numbers of tokens: at most `most`, and one text more."""
    return _parts(lengths, texts, [1] * -(-sum(lengths[texts.start : texts.stop]) // most))


def _parts(lengths: list[int], texts: range, shares: list[int]) -> list[range]:
    """Cut texts into runs whose numbers of tokens are about in the ratio of `shares`."""
    ends = np.cumsum(lengths[texts.start : texts.stop])
    cuts = texts.start + np.searchsorted(ends, np.cumsum(shares[:-1]) * ends[-1] / sum(shares)) + 1
    bounds = sorted({texts.start, *cuts.tolist(), texts.stop})
    return list(itertools.starmap(range, itertools.pairwise(bounds)))
