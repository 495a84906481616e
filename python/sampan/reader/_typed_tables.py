"""Rows of the formats whose values have types of their own: JSON and Parquet."""

import contextlib
import io
import json
import shutil
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sampan._base.extras import require
from sampan._base.files import MAX_LINE
from sampan._errors import FormatError
from sampan.reader import _columns
from sampan.reader._delimited import Row

COMMENTS = ("//", "#", "```")  # how the lines that are no part of the JSON begin


def json_objects(lines: Iterable[str], path: str, is_array: bool) -> Iterator[tuple[int, Any]]:
    """Yield the value on each line, or each in a file that is one array and cannot be streamed."""
    array = io.StringIO()
    for number, line in enumerate(lines, 1):
        text = "" if line.lstrip().startswith(COMMENTS) else line.strip()
        if not is_array:
            yield from [(number, _parse(text.removesuffix(","), path, number))] if text else ()
        elif array.write(line if text else "\n") and array.tell() > MAX_LINE:
            raise FormatError(f"{path}: over {MAX_LINE:,} characters; save it as JSON Lines")
    yield from enumerate(_parse(array.getvalue(), path, 1), 1) if is_array else ()


def _parse(text: str, path: str, number: int) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        number += getattr(error, "lineno", 1) - 1
        cause = getattr(error, "msg", "a number too long or lists too deep")
        raise FormatError(f"{path}, line {number}: not JSON ({cause})") from None


def json_rows(
    objects: Iterable[tuple[int, Any]], place: str, columns: Sequence[str | int], lenient: bool
) -> Iterator[Row]:
    """Yield each object's values. If `lenient`, a key that only some objects have may be null."""
    keys: list[str] | None = None
    unseen = set(columns)
    for number, record in objects:
        if not isinstance(record, dict):
            raise FormatError(f"{place} {number}: expected a JSON object, got {record!r:.60}")
        if keys is None or keys != list(record):
            keys, find = list(record), _columns.locate if lenient else _columns.require
            positions = find(columns, keys, f"{place} {number}")
            unseen -= {c for c, i in zip(columns, positions, strict=True) if i is not None}
        yield number, [None if i is None else record[keys[i]] for i in positions]
    if keys is not None:
        _columns.require([c for c in columns if c in unseen], keys, f"{place} {number} and above")


@contextlib.contextmanager
def open_parquet(stream: io.BufferedReader, path: str) -> Iterator[Any]:
    """Give a `ParquetFile`, and blame the file for Arrow's errors."""
    import tempfile

    arrow = require("pyarrow", "tables", f"{path}: reading Parquet")
    parquet_file = require("pyarrow.parquet", "tables", f"{path}: reading Parquet").ParquetFile
    with contextlib.ExitStack() as stack:
        source: Any = path
        if not (isinstance(stream.raw, io.FileIO) and stream.seekable()):
            source = stack.enter_context(tempfile.TemporaryFile())  # Parquet's index is at its end
            shutil.copyfileobj(stream, source)
        try:
            yield stack.enter_context(parquet_file(source, buffer_size=1 << 20, pre_buffer=False))
        except (arrow.ArrowException, UnicodeDecodeError) as error:
            raise FormatError(f"{path}: not a readable Parquet file ({error})") from None


def parquet_columns(
    stream: io.BufferedReader, path: str, columns: Sequence[str | int]
) -> Iterator[list[Any]]:
    """Yield the arrays of some rows at a time, reading only the columns asked for."""
    with open_parquet(stream, path) as file:
        names = file.schema_arrow.names
        wanted = [names[i] for i in _columns.require(columns, names, path)]
        for batch in file.iter_batches(4096, columns=list(dict.fromkeys(wanted))):
            batch.validate(full=True)
            yield [batch.column(name) for name in wanted]


def parquet(stream: io.BufferedReader, path: str, columns: Sequence[str | int]) -> Iterator[Row]:
    """Yield each row's values."""
    lists = ([one.to_pylist() for one in part] for part in parquet_columns(stream, path, columns))
    yield from enumerate((list(row) for part in lists for row in zip(*part, strict=True)), 1)
