"""Readers: functions of no arguments that give a fresh stream of samples on every call."""

from sampan.reader import creator, decorator
from sampan.reader._conll import conll
from sampan.reader._pipe import pipe_reader
from sampan.reader._table import table
from sampan.reader.decorator import (
    ComposeNotAligned,
    batch_by_tokens,
    buffered,
    chain,
    compose,
    firstn,
    map_readers,
    shard,
    shuffle,
    xmap_readers,
)

__all__ = [
    "ComposeNotAligned",
    "batch_by_tokens",
    "buffered",
    "chain",
    "compose",
    "conll",
    "creator",
    "decorator",
    "firstn",
    "map_readers",
    "pipe_reader",
    "shard",
    "shuffle",
    "table",
    "xmap_readers",
]
