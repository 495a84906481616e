"""A reader of the columns of a table in a file."""

import contextlib
import enum
import itertools
import numbers
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from sampan import _files
from sampan._data_checks import Reader, whole_number
from sampan._errors import ArgumentTypeError, ArgumentValueError, FormatError
from sampan.reader import _columns, _delimited, _numbers, _typed_tables
from sampan.reader._typed_tables import Row

_SAMPLE_ROWS = 1000  # searched for the decimal mark before the first row is given


class _Missing(enum.Enum):
    REFUSE = "refuse"


def table(
    path: _files.Path,
    columns: Sequence[str | int],
    types: Mapping[Any, type] | None = None,
    *,
    missing: Any = _Missing.REFUSE,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    quoted: bool = True,
    normalize: bool = True,
    skip_footer: int | None = None,
) -> Reader:
    """Return a reader that streams tuples of `columns` from CSV, TSV, JSON Lines or Parquet.

    The format, compression, encoding, delimiter and header are found from the file's contents.
    What is broken or ambiguous raises `FormatError` with the file, line and cause.

    Args:
        path: The file.
        columns: Names, in any letter case, or positions from 0.
        types: `int` or `float`, by column. The other cells of a CSV or TSV file stay text.
        missing: The value of a number that is empty or `NA`, and of JSON's and Parquet's nulls.
            Without it, a missing number is an error.
        delimiter: The character between cells, if not a comma, tab, semicolon or vertical bar.
        decimal: "." or ",", for a file that leaves open what `1,234` means.
        encoding: For a file that is not in UTF-8, UTF-16, UTF-32 or Windows-1252.
        header: Whether a row names the columns. By default, yes if any of `columns` is a name.
        quoted: False if quotation marks are ordinary text, as in some TSV files.
        normalize: False to keep accents that are stored apart from their letters, as in file
            names from macOS. Otherwise text is in Unicode's composed form, NFC.
        skip_footer: The number of rows at the end that are not data.
    """
    name = _files.path_name("table", path)
    wanted = _checked_columns(columns)
    kinds = _checked_types(types, wanted)
    _files.check_encoding("table", encoding)
    if decimal not in (None, ".", ","):
        raise ArgumentValueError(f"table: decimal must be '.' or ',', got {decimal!r}")
    if delimiter is not None and not (
        isinstance(delimiter, str) and len(delimiter) == 1 and delimiter not in '"\r\n'
    ):
        raise ArgumentValueError(
            f"table: delimiter must be one character, and no quote or line end, got {delimiter!r}"
        )
    named = any(isinstance(column, str) for column in wanted)
    if header not in (None, True, False) or (named and header is not None and not header):
        raise ArgumentValueError(
            f"table: got header={header!r}; expected True, or False with positions as columns"
        )
    if skip_footer is not None:
        skip_footer = whole_number("table", "skip_footer", skip_footer, 0)
    layout = _delimited.Layout(delimiter, named or bool(header), quoted, skip_footer)
    os.stat(name)  # a mistyped path fails here, not in the middle of a program

    def samples() -> Iterator[tuple[Any, ...]]:
        with _open_rows(name, wanted, layout, encoding, missing) as (rows, unit, found_delimiter):
            sample = list(itertools.islice(rows, _SAMPLE_ROWS if kinds else 0))
            converters = _converters(kinds, sample, decimal, found_delimiter)
            fill_nulls = missing is not _Missing.REFUSE and found_delimiter is None
            for number, cells in itertools.chain(sample, rows):
                for index, convert in converters:
                    try:
                        cells[index] = convert(cells[index])
                    except _numbers.CellError as error:
                        place = f"{name}, {unit} {number}, column {wanted[index]!r}"
                        cells[index] = _substitute(error, cells[index], missing, place)
                if fill_nulls:
                    cells = [missing if cell is None else cell for cell in cells]
                yield tuple(_composed(cells) if normalize else cells)

    return samples


def _composed(cells: list[Any]) -> list[Any]:
    return [unicodedata.normalize("NFC", c) if isinstance(c, str) else c for c in cells]


def _checked_columns(columns: Any) -> list[str | int]:
    if isinstance(columns, str | bytes | set) or not isinstance(columns, Iterable):
        raise ArgumentTypeError(
            f"table: columns must be a list of names, such as ['text', 'label'], got {columns!r}"
        )
    wanted = [
        column if isinstance(column, str) else whole_number("table", "a position", column, 0)
        for column in columns
    ]
    if not wanted:
        raise ArgumentValueError("table: columns is empty; name at least one")
    return wanted


def _checked_types(types: Any, columns: list[str | int]) -> dict[int, type]:
    """Return the type of each numeric column, by its position in a sample."""
    if types is not None and not isinstance(types, Mapping):
        raise ArgumentTypeError(
            f"table: types must be a dict such as {{'price': float}}, got {types!r}"
        )
    kinds = {}
    for key, kind in (types or {}).items():
        if kind not in (int, float, str):
            raise ArgumentValueError(
                f"table: the type of {key!r} must be int, float or str, got {kind!r}"
            )
        matches = [i for i, column in enumerate(columns) if column == key]
        if not matches and not isinstance(key, numbers.Number):
            folded = _columns.fold(str(key))
            matches = [i for i, name in enumerate(columns) if _columns.fold(str(name)) == folded]
        if not matches:
            raise ArgumentValueError(
                f"table: types has {key!r}, which is not among columns ({_columns.listed(columns)})"
            )
        kinds.update({index: kind for index in matches if kind is not str})
    return kinds


@contextlib.contextmanager
def _open_rows(
    path: str,
    columns: list[str | int],
    layout: _delimited.Layout,
    encoding: str | None,
    missing: Any,
) -> Iterator[tuple[Iterator[Row], str, str | None]]:
    """Give the numbered rows, what their numbers count, and the delimiter if there is one."""
    with _files.open_inflated(path) as stream:
        if re.match(b"PAR1[^\n -~]", stream.peek(5)):
            yield _typed_tables.parquet(stream, path, columns), "row", None
            return
        _refuse_other_formats(stream.peek(512), path)
        rest = _files.text_lines(stream, path, encoding)
        head = list(itertools.islice(rest, 20))
        lines = itertools.chain(head, rest)
        texts = (line.lstrip()[:100] for line in head)
        start = "".join(text for text in texts if not text.startswith(_typed_tables.COMMENTS))
        lenient = missing is not _Missing.REFUSE
        if layout.delimiter is None and re.match(r"""\{\s*["'}]""", start):
            yield _typed_tables.json_lines(lines, path, columns, lenient), "line", None
        elif layout.delimiter is None and re.match(r"\[\s*\{", start):
            yield _typed_tables.json_array(lines, path, columns, lenient), "row", None
        else:
            delimiter, rows = _delimited.read(lines, path, columns, layout)
            yield rows, "line", delimiter


def _refuse_other_formats(head: bytes, path: str) -> None:
    if head[257:263] == b"ustar\0" or head[257:265] == b"ustar  \0":
        raise FormatError(f"{path}: a tar archive; unpack the file to read")
    if head.startswith((b"ARROW1\0", b"SQLite format 3\0", b"\x93NUMPY")):
        raise FormatError(f"{path}: an Arrow, SQLite or NumPy file; save it as CSV or Parquet")


def _converters(
    kinds: dict[int, type], sample: list[Row], decimal: str | None, delimiter: str | None
) -> list[tuple[int, _numbers.NumberColumn]]:
    marks: dict[int, str | None] = dict.fromkeys(kinds, decimal)
    for index in kinds if decimal is None else ():
        shown = (_numbers.decimal_mark(cells[index]) for _, cells in sample)
        marks[index] = next(filter(None, shown), None)
    in_file = set(filter(None, marks.values()))
    likely = in_file.pop() if len(in_file) == 1 else None
    # Spreadsheets write semicolons where the decimal mark is a comma, so 1.234 is in doubt there.
    return [
        (index, _numbers.NumberColumn(kind, marks[index], likely, delimiter != ";"))
        for index, kind in kinds.items()
    ]


def _substitute(error: _numbers.CellError, cell: Any, missing: Any, place: str) -> Any:
    cause = str(error)
    if isinstance(error, _numbers.MissingCellError):
        if missing is not _Missing.REFUSE:
            return missing
        cause = "is a missing number; pass missing=0, or another value, to stand for it"
    raise FormatError(f"{place}: {_columns.shown(cell)} {cause}") from None
