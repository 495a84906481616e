"""The texts in a file: its lines, or one column of a table."""

import argparse
import contextlib
import itertools
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from typing import Any, NamedTuple

from sampan._base import files
from sampan._errors import ArgumentValueError, FormatError
from sampan.cli import _tables
from sampan.reader import _rows
from sampan.reader._columns import fold, shown

_TABLE_NAME = re.compile(r"\.(csv|tsv|jsonl?|ndjson|parquet)(\.(gz|bz2|xz|zip|zst|lz4))?$", re.I)
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:')
_HEAD_LINES = 10  # a table may have a title above its header

ROWS_AT_ONCE, CHARACTERS_AT_ONCE = 4096, 1 << 24


class Row(NamedTuple):
    """A text, and the cells of the columns to keep."""

    text: str
    kept: list[Any]


def add_arguments(parser: argparse.ArgumentParser, usual_column: str) -> None:
    """Declare the file, and the options that `read` takes."""
    parser.add_argument(
        "file",
        metavar="FILE",
        help="a text on each line, or a CSV, TSV, JSON Lines or Parquet table; - is standard input",
    )
    layout = parser.add_mutually_exclusive_group()
    layout.add_argument(
        "--text", metavar="COLUMN", help=f"a table's column of texts (default: {usual_column})"
    )
    layout.add_argument(
        "--lines", action="store_true", help="each line is a text, though it may look like a table"
    )
    parser.add_argument(
        "--keep",
        action="append",
        default=[],
        metavar="COLUMN",
        help="copy this column to the output; may be repeated",
    )
    _tables.add_format_arguments(parser)


@contextlib.contextmanager
def rereadable(file: str) -> Iterator[str]:
    """Give the file, or a copy of a pipe, since finding out what it holds takes a look ahead."""
    if file != "-" and os.path.isfile(file):
        yield file
        return
    with tempfile.NamedTemporaryFile() as copy:
        if file == "-":
            shutil.copyfileobj(sys.stdin.buffer, copy)
        else:
            with open(file, "rb") as pipe:
                shutil.copyfileobj(pipe, copy)
        copy.flush()
        try:
            yield copy.name
        except FormatError as error:
            raise FormatError(str(error).replace(copy.name, file)) from None


def read(options: argparse.Namespace, usual_column: str) -> Iterator[list[Row]]:
    """Yield blocks with each row of a table, or each line.

    Blank lines count only with `--output`, where nothing else would show which line is which.
    """
    files.check_encoding("--encoding", options.encoding)
    with rereadable(options.file) as path:
        rows, found = _without_empty_end(_read_file(path, options, usual_column), options), False
        while block := _block(rows):
            found = True
            yield block
        if not found:
            raise FormatError(f"{path}: holds no text")


def _block(rows: Iterator[Row]) -> list[Row]:
    block, size = [], 0
    for row in itertools.islice(rows, ROWS_AT_ONCE):
        block.append(row)
        if (size := size + len(row.text)) >= CHARACTERS_AT_ONCE:
            break
    return block


def _read_file(path: str, options: argparse.Namespace, usual_column: str) -> Iterator[Row | None]:
    if options.text or (not options.lines and _is_table(path, options, usual_column)):
        return _column(path, options, options.text or usual_column)
    for flag in (f"--{name}" for name in ("quoted", "keep") if getattr(options, name)):
        raise ArgumentValueError(f"{flag} is for tables; name the column of texts with --text")
    texts = (_tables.text_of(line, path, "") for line in _lines(path, options))
    rows = (Row(text, []) if text.strip() else None for text in texts)
    return rows if options.output else filter(None, rows)


def _without_empty_end(rows: Iterator[Row | None], options: argparse.Namespace) -> Iterator[Row]:
    """None is a blank line, or one of bare delimiters, which is a row unless the file has ended."""
    empty = 0
    for row in rows:
        if row is not None:
            yield from itertools.repeat(Row("", [None] * len(options.keep)), empty)
            yield row
        empty = 0 if row else empty + 1


def _column(path: str, options: argparse.Namespace, name: str) -> Iterator[Row | None]:
    try:
        for row in _tables.rows(path, [name, *options.keep], options):
            yield Row(_tables.text_of(row[0], path, name), row[1:]) if row else None
    except FormatError as error:
        hint = (
            "Name a column with --text" if "no column" in str(error) else "It was read as a table"
        )
        if not (options.text or options.keep) and "--encoding" not in str(error):
            raise FormatError(f"{error}. {hint}; if each line is a text, pass --lines") from None
        raise


def _lines(path: str, options: argparse.Namespace) -> Iterator[str]:
    with files.open_inflated(path) as stream:
        for number, line in enumerate(
            files.text_lines(stream, path, options.encoding, "--encoding"), 1
        ):
            line = line.rstrip("\n").rstrip("\0\x1a")  # old ways to mark a file's end
            if "\0" in line:
                raise FormatError(f"{path}, line {number}: holds binary data, not text")
            if number not in (options.skip_lines or ()):
                yield line


def _is_table(path: str, options: argparse.Namespace, column: str) -> bool:
    """Go by the file's suffix, or else by a header that has the column."""
    with files.open_inflated(path) as stream:
        if _TABLE_NAME.search(path) or _rows.PARQUET_START.match(stream.peek(5)):
            return True
    head = list(itertools.islice(filter(str.strip, _lines(path, options)), _HEAD_LINES))
    if _JSON_START.match("".join(line[:10_000] for line in head)):
        return True
    for index, line in enumerate(head):
        names = [fold(cell.strip('" ')) for cell in re.split("[\t;|,]", line)]
        # Alone on a later line, the column's name is just a short text.
        if fold(column) in names and (index == 0 or len(names) > 1):
            if not (mark := re.search(r"[,;][^\S\t]", line)):
                return True
            # That is how a sentence looks, unless every line below has as many parts.
            below = (re.sub('"[^"]*"', "", row) for row in head[index + 1 :])
            if {row.count(mark[0][0]) for row in below} == {len(names) - 1}:
                raise FormatError(
                    f"{path}: {shown(line)} could be a text or a table's header; pass --lines, "
                    f"or --text {shlex.quote(column)}"
                )
    return False
