"""A reader of the columns of a table in a file."""

import enum
import functools
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sampan._base import files
from sampan._base.checks import Reader, whole_number
from sampan._errors import ArgumentTypeError, ArgumentValueError
from sampan.reader import _batches, _columns, _rows
from sampan.reader._source import Source


class _Missing(enum.Enum):
    REFUSE = "refuse"


def table(
    path: files.Path,
    columns: Sequence[str | int],
    types: Mapping[Any, type] | None = None,
    *,
    missing: Any = _Missing.REFUSE,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    quoted: bool | None = None,
    normalize: bool = True,
    skip_lines: Iterable[int] | None = None,
    skip_footer: int | None = None,
    blank_rows: bool = False,
    batch_size: int | None = None,
) -> Reader:
    """Return a reader that streams tuples of `columns` from CSV, TSV, JSON Lines or Parquet.

    The format, compression, delimiter and header are found from the file's contents. What is
    broken or ambiguous raises `FormatError` with the file, line and cause.

    Args:
        path: The file.
        columns: Names, in any letter case, or positions from 0.
        types: `int` or `float`, by column. The other cells of a CSV or TSV file stay text.
        missing: The value of a number that is empty or `NA`, and of JSON's and Parquet's nulls.
            Without it, a missing number is an error, and a line of bare delimiters is no row.
        delimiter: The character between cells, if not a comma, tab, semicolon or vertical bar.
        decimal: "." or ",", for a file that leaves open what `1,234` means.
        encoding: For a file that has no byte-order mark and is not in UTF-8.
        header: Whether a row names the columns. By default, yes if any of `columns` is a name.
        quoted: False if quotation marks are ordinary text, as in some TSV files. True if they
            enclose cells even where those look like rows of their own.
        normalize: False to keep accents that are stored apart from their letters, as in file
            names from macOS. Otherwise text is in Unicode's composed form, NFC.
        skip_lines: The numbers, from 1, of lines that are not data, such as a row of units.
        skip_footer: The number of rows at the end that are not data.
        blank_rows: True if, in a table of one column, a blank line above a row is an empty cell,
            as spreadsheets write it.
        batch_size: Give Arrow tables of so many rows instead of tuples. They are read as whole
            columns, many times faster. `missing` then fills only the columns in `types`.
    """
    name = files.path_name("table", path)
    wanted = [
        c if isinstance(c, str) else whole_number("table", "a position", c, 0)
        for c in _list("columns", columns)
    ]
    named = any(isinstance(column, str) for column in wanted)
    kinds = _kinds({} if types is None else types, wanted)
    files.check_encoding("table", encoding)
    is_character = isinstance(delimiter, str) and len(delimiter) == 1 and delimiter not in '"\r\n\0'
    for option, value, is_valid, expected in (
        ("columns", columns, wanted and not isinstance(columns, set), "a list of at least one"),
        ("decimal", decimal, decimal in (None, ".", ","), "'.' or ','"),
        ("delimiter", delimiter, delimiter is None or is_character, "a character, but no quote"),
        ("header", header, header in (None, True, named), "True, or False with positions"),
        ("quoted", quoted, quoted is None or isinstance(quoted, bool), "True or False"),
        ("blank_rows", blank_rows, isinstance(blank_rows, bool), "True or False"),
    ):
        if not is_valid:
            raise ArgumentValueError(f"table: got {option}={value!r}; expected {expected}")
    lines = None
    if skip_lines is not None:
        lines = {
            whole_number("table", "a line's number", n, 1) for n in _list("skip_lines", skip_lines)
        }
    footer = None if skip_footer is None else whole_number("table", "skip_footer", skip_footer, 0)
    lenient = missing is not _Missing.REFUSE
    layout = _rows.Layout(
        encoding, delimiter, named or bool(header), quoted, lines, footer, lenient, blank_rows
    )
    os.stat(name)  # a mistyped path fails here, not in the middle of a program

    source = Source(name, wanted, kinds, layout, decimal, normalize)
    if batch_size is None:
        return functools.partial(source.rows, missing if lenient else None)
    size = whole_number("table", "batch_size", batch_size, 1)
    fill = missing if lenient else None
    fits = isinstance(fill, numbers.Real) and not (int in kinds.values() and float(fill) % 1)
    if fill is not None and kinds and not fits:
        raise ArgumentValueError(
            f"table: got missing={fill!r}; with batch_size, expected None or a number that the "
            "columns' types can hold"
        )
    return functools.partial(_batches.batches, source, size, fill)


def _list(option: str, value: Any) -> list[Any]:
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        raise ArgumentTypeError(f"table: {option} must be a list, such as [{value!r}]")
    return list(value)


def _kinds(types: Any, columns: list[str | int]) -> dict[int, type]:
    """Return the type of each numeric column, by its position in a sample."""
    if not isinstance(types, Mapping):
        raise ArgumentTypeError(f"table: types must be a dict like {{'n': int}}, got {types!r}")
    kinds = {}
    for (key, kind), found in zip(types.items(), _columns.matches(types, columns), strict=True):
        if kind not in (int, float, str) or not found:
            raise ArgumentValueError(
                f"table: types has {key!r}: {kind!r}; expected int, float or str, for one of the "
                f"columns ({_columns.shown(*columns)})"
            )
        kinds.update({index: kind for index in found if kind is not str})
    return kinds
