"""A job's data set, and which of its chunks make each task."""

import bisect
import hashlib
import itertools
import json
from collections.abc import Sequence
from typing import Any

from sampan._errors import ArgumentValueError

MAX_CHUNKS = 2**31  # in one shard
_MAX_PATH = 4096

Span = tuple[str, int, int]  # a shard, its first chunk, and the one after its last


def fingerprint(shards: Sequence[tuple[str, int]]) -> str:
    """Return a short name for a set of shards, each with its number of chunks."""
    return hashlib.sha256(json.dumps(sorted(shards)).encode()).hexdigest()


class TaskPlan:
    """Cuts the chunks of all shards, laid end to end, into tasks.

    `shards` is a list of [path, number of chunks]. It is checked, since it comes from outside.
    """

    def __init__(self, shards: Any, chunks_per_task: int) -> None:
        if not isinstance(shards, list) or not all(map(_is_shard, shards)):
            raise ArgumentValueError("a data set must be a list of [path, number of chunks]")
        self.shards: list[tuple[str, int]] = [(path, chunks) for path, chunks in shards]
        self.chunks_per_task = chunks_per_task
        self._starts = [0, *itertools.accumulate(chunks for _, chunks in self.shards)]
        self.tasks = -(-self._starts[-1] // chunks_per_task)
        self.fingerprint = fingerprint(self.shards)
        if not self.tasks:
            raise ArgumentValueError("the data set has no records")

    def spans(self, task: int) -> list[Span]:
        """Return a task's chunks."""
        at = task * self.chunks_per_task
        end = min(at + self.chunks_per_task, self._starts[-1])
        spans = []
        while at < end:
            shard = bisect.bisect_right(self._starts, at) - 1
            start, stop = self._starts[shard], min(end, self._starts[shard + 1])
            spans.append((self.shards[shard][0], at - start, stop - start))
            at = stop
        return spans


def _is_shard(entry: Any) -> bool:
    match entry:
        case [str(path), int(chunks)]:
            return 0 < len(path) <= _MAX_PATH and "\0" not in path and 0 <= chunks <= MAX_CHUNKS
    return False
