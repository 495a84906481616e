"""Rows of the formats whose values have types of their own: JSON Lines and Parquet."""

import contextlib
import io
import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any

from sampan._errors import FormatError
from sampan._extras import require
from sampan._files import MAX_LINE
from sampan.reader import _columns

Row = tuple[int, list[Any]]

COMMENTS = ("//", "#", "```")  # how lines that JSON Lines skips begin

_PARQUET_ROWS = 4096


def json_lines(
    lines: Iterator[str], path: str, columns: Sequence[str | int], lenient: bool
) -> Iterator[Row]:
    """Yield each line's values. If `lenient`, a key that is absent counts as null."""
    for number, line in enumerate(lines, 1):
        if (text := line.strip().removesuffix(",")) and not text.startswith(COMMENTS):
            record = _parse(text, path, number)
            yield number, _values(record, columns, lenient, f"{path}, line {number}")


def json_array(
    lines: Iterator[str], path: str, columns: Sequence[str | int], lenient: bool
) -> Iterator[Row]:
    """Yield the values of each object in a file that is one array, which cannot be streamed."""
    text = io.StringIO()
    for line in lines:
        text.write("\n" if line.lstrip().startswith(COMMENTS) else line)
        if text.tell() > MAX_LINE:
            raise FormatError(
                f"{path}: a JSON array of over {MAX_LINE:,} characters; save it as JSON Lines"
            )
    for number, record in enumerate(_parse(text.getvalue(), path, 1), 1):
        yield number, _values(record, columns, lenient, f"{path}, row {number}")


def _parse(text: str, path: str, number: int) -> Any:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        number += error.lineno - 1
        cause = f"{error.msg} at character {error.colno}"
    except (ValueError, RecursionError):
        cause = "a number too long or lists too deep"
    raise FormatError(f"{path}, line {number}: not JSON ({cause}); expected one object per line")


def _values(record: Any, columns: Sequence[str | int], lenient: bool, place: str) -> list[Any]:
    if not isinstance(record, dict):
        raise FormatError(f"{place}: expected a JSON object, got {_columns.shown(record)}")
    with contextlib.suppress(KeyError):
        return [record[column] for column in columns]
    names, values = list(record), list(record.values())
    if lenient:
        found = [_columns.find(column, names, place) for column in columns]
        if any(position is not None for position in found):
            return [None if position is None else values[position] for position in found]
    return [values[position] for position in _columns.locate(columns, names, place)]


def parquet(stream: io.BufferedReader, path: str, columns: Sequence[str | int]) -> Iterator[Row]:
    """Yield each row's values, reading only the columns asked for."""
    import shutil
    import tempfile

    arrow = require("pyarrow", "tables", f"{path}: reading Parquet")
    parquet_file = require("pyarrow.parquet", "tables", f"{path}: reading Parquet").ParquetFile
    with contextlib.ExitStack() as stack:
        source: Any = path
        if not (isinstance(stream.raw, io.FileIO) and stream.seekable()):
            source = stack.enter_context(tempfile.TemporaryFile())  # Parquet's index is at its end
            shutil.copyfileobj(stream, source)
        try:
            file = stack.enter_context(parquet_file(source, buffer_size=1 << 20, pre_buffer=False))
            names = file.schema_arrow.names
            wanted = [names[i] for i in _columns.locate(columns, names, path)]
            numbers = itertools.count(1)
            for batch in file.iter_batches(_PARQUET_ROWS, columns=list(dict.fromkeys(wanted))):
                for values in zip(*[batch.column(n).to_pylist() for n in wanted], strict=True):
                    yield next(numbers), list(values)
        except (arrow.ArrowException, UnicodeDecodeError) as error:
            raise FormatError(f"{path}: not a readable Parquet file ({error})") from None
