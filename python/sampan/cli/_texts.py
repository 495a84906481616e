"""The texts in a file: its lines, or one column of a table."""

import argparse
import itertools
import os
import re
import shutil
import sys
import tempfile
import unicodedata
from collections.abc import Iterator

from sampan import _files
from sampan._errors import FormatError
from sampan.cli import _labelled_table
from sampan.reader._columns import fold

_TABLE_NAME = re.compile(r"\.(csv|tsv|jsonl?|ndjson|parquet)(\.(gz|bz2|xz|zip|zst|lz4))?$", re.I)
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:')
_HEAD_LINES = 5  # a table may have a title above its header


def read(options: argparse.Namespace, usual_column: str) -> Iterator[str]:
    """Yield a text for each row of a table, or for each line that is not blank."""
    _files.check_encoding("--encoding", options.encoding)
    if options.file != "-" and os.path.isfile(options.file):
        yield from _read_file(options.file, options, usual_column)
        return
    # A pipe can be read only once, but finding out what it holds takes a look ahead.
    with tempfile.NamedTemporaryFile() as copy:
        if options.file == "-":
            shutil.copyfileobj(sys.stdin.buffer, copy)
        else:
            with open(options.file, "rb") as pipe:
                shutil.copyfileobj(pipe, copy)
        copy.flush()
        try:
            yield from _read_file(copy.name, options, usual_column)
        except FormatError as error:
            raise FormatError(str(error).replace(copy.name, options.file)) from None


def _read_file(path: str, options: argparse.Namespace, usual_column: str) -> Iterator[str]:
    if options.text or (not options.lines and _is_table(path, options.encoding, usual_column)):
        try:
            for (text,) in _labelled_table.cells(path, [options.text or usual_column], options):
                yield text
        except FormatError as error:
            if "no column" not in str(error):
                raise
            raise FormatError(f"{error}. Name one with --text, or pass --lines") from None
        return
    with _files.open_inflated(path) as stream:
        for number, line in enumerate(_files.text_lines(stream, path, options.encoding), 1):
            line = line.rstrip("\n").rstrip("\0\x1a")  # old ways to mark a file's end
            if "\0" in line:
                raise FormatError(f"{path}, line {number}: holds binary data, not text")
            if text := " ".join(line.split()):
                yield unicodedata.normalize("NFC", text)


def _is_table(path: str, encoding: str | None, column: str) -> bool:
    if _TABLE_NAME.search(path):
        return True
    with _files.open_inflated(path) as stream:
        if re.match(b"PAR1[^\n -~]", stream.peek(5)):
            return True
        lines = filter(str.strip, _files.text_lines(stream, path, encoding))
        head = [line[:10_000] for line in itertools.islice(lines, _HEAD_LINES)]
    rows = [[fold(cell.strip('"\n ')) for cell in re.split("[\t;|,]", line)] for line in head]
    # Alone on a later line, the column's name is just a short text.
    named = any(fold(column) in row and (i == 0 or len(row) > 1) for i, row in enumerate(rows))
    return named or bool(_JSON_START.match("".join(head)))
