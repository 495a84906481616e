"""Shards: Arrow IPC files with one binary column, whose record batches are checksummed chunks."""

import contextlib
import errno
import glob
import os
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from sampan._base import files
from sampan._base.extras import require
from sampan._errors import ArgumentValueError, Error, FormatError

_VERSION = b"1"
_CHUNK_RECORDS = 100
_CHUNK_BYTES = 4 << 20


def patterns(paths: Any) -> list[str]:
    """Return the globs in a list, a comma-separated string or a single path."""
    if isinstance(paths, str) and not os.path.exists(paths):
        paths = [part.strip() for part in paths.split(",") if part.strip()]
    elif isinstance(paths, str | bytes) or not isinstance(paths, Iterable):
        paths = [paths]
    names = [files.path_name("recordio", path) for path in paths]
    if not names:
        raise ArgumentValueError("recordio: paths is empty; name at least one shard")
    return names


def expand(globs: Iterable[str]) -> list[str]:
    """Return each glob's matches, sorted. Every glob must have one."""
    paths = []
    for pattern in globs:
        matches = [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern))
        if not matches:
            raise FileNotFoundError(errno.ENOENT, "No file matches", pattern)
        paths += matches
    return paths


def write(path: str, records: Iterable[bytes]) -> None:
    """Write a shard, which appears whole or not at all."""
    arrow = require("pyarrow", "tables", "Writing shards")
    chunks: list[list[bytes]] = []
    size = 0
    for record in records:
        if not chunks or len(chunks[-1]) == _CHUNK_RECORDS or size >= _CHUNK_BYTES:
            chunks.append([])
            size = 0
        chunks[-1].append(record)
        size += len(record)
    metadata = {"sampan.shard": _VERSION, "chunks": str(len(chunks))}
    schema = arrow.schema([("record", arrow.large_binary())], metadata)
    with files.replacing(path) as stream, arrow.ipc.new_file(stream, schema) as writer:
        for index, chunk in enumerate(chunks):
            batch = arrow.record_batch([arrow.array(chunk, arrow.large_binary())], schema=schema)
            writer.write_batch(batch, custom_metadata={"crc32": _checksum(index, chunk)})


def count_chunks(path: str) -> int:
    """Return the number of chunks in a shard."""
    with _open(path) as shard:
        return int(shard.num_record_batches)


def read(path: str, chunks: Iterable[int] | None = None) -> Iterator[bytes]:
    """Yield the records of the given chunks, by default all, checking each chunk first."""
    with _open(path) as shard:
        for index in range(shard.num_record_batches) if chunks is None else chunks:
            if index >= shard.num_record_batches:
                raise FormatError(f"{path}: has no chunk {index}; was it written again?")
            batch, metadata = shard.get_batch_with_custom_metadata(index)
            batch.validate(full=True)
            records = batch.column(0).to_pylist()
            expected = (metadata or {}).get(b"crc32")
            if None in records or expected != _checksum(index, records):
                raise FormatError(f"{path}: chunk {index} is damaged (its checksum is wrong)")
            yield from records


def _checksum(index: int, records: list[bytes]) -> bytes:
    crc = index
    for record in records:
        crc = zlib.crc32(record, zlib.crc32(len(record).to_bytes(8, "little"), crc))
    return b"%08x" % crc


@contextlib.contextmanager
def _open(path: str) -> Iterator[Any]:
    arrow = require("pyarrow", "tables", "Reading shards")
    with open(path, "rb") as stream:
        if stream.read(6) != b"ARROW1":
            raise FormatError(
                f"{path}: not one of Sampan's shards; write it with dataset.common.convert"
            )
    try:
        with arrow.OSFile(path) as file:
            shard = arrow.ipc.open_file(file)
            metadata = shard.schema.metadata or {}
            if metadata.get(b"sampan.shard") != _VERSION:
                raise FormatError(f"{path}: an Arrow file, but not a shard that this Sampan reads")
            counted = metadata.get(b"chunks") == b"%d" % shard.num_record_batches
            if not counted or shard.schema.types != [arrow.large_binary()]:
                raise FormatError(f"{path}: the shard's index is damaged")
            yield shard
    except Error:
        raise
    except (arrow.ArrowException, OSError, UnicodeDecodeError) as error:
        raise FormatError(f"{path}: the shard is damaged or cut short ({error})") from None
