"""The order in which a provider's samples are drawn, and how they form batches."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

Sample = Sequence[Any]

_MAX_OPEN_FILES = 256
_MEMORY_CHECK_PERIOD = 1024  # samples


def interleaved(streams: Iterable[Iterator[Sample]], rng: random.Random) -> Iterator[Sample]:
    """Take each sample from a stream chosen at random."""
    waiting = list(streams)
    rng.shuffle(waiting)
    while waiting:
        chosen = len(waiting) - 1 - rng.randrange(min(len(waiting), _MAX_OPEN_FILES))
        if (sample := next(waiting[chosen], None)) is None:
            del waiting[chosen]
        else:
            yield sample


def shuffled(
    samples: Iterable[Sample], window: float, rng: random.Random, memory_limit: float = 1.0
) -> Iterator[Sample]:
    """Draw uniformly from a pool of `window` samples, or of those that fit in a share of memory."""
    pool: list[Sample] = []
    for sample in samples:
        pool.append(sample)
        due = memory_limit < 1 and len(pool) % _MEMORY_CHECK_PERIOD == 0
        if due and len(pool) < window and _memory_in_use() >= memory_limit:
            window = len(pool)
        if len(pool) >= window:
            chosen = rng.randrange(len(pool))
            pool[chosen], pool[-1] = pool[-1], pool[chosen]
            yield pool.pop()
    rng.shuffle(pool)
    while pool:
        yield pool.pop()


def _memory_in_use() -> float:
    try:
        with open("/proc/meminfo") as lines:
            sizes = {line.split()[0]: int(line.split()[1]) for line in lines}
        return 1 - sizes["MemAvailable:"] / sizes["MemTotal:"]
    except (OSError, KeyError):
        return 0.0


def batches(
    samples: Iterable[Sample], size: int, weigh: Callable[[Sample], int] | None, may_exceed: bool
) -> Iterator[tuple[list[Sample], int]]:
    """Yield batches whose weights reach `size`, each with the sum of its weights."""
    batch: list[Sample] = []
    total = 0
    for sample in samples:
        weight = 1 if weigh is None else weigh(sample)
        if batch and not may_exceed and total + weight > size:
            yield batch, total
            batch, total = [], 0
        batch.append(sample)
        total += weight
        if total >= size:
            yield batch, total
            batch, total = [], 0
    if batch:
        yield batch, total
