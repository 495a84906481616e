"""A table's numbered rows, cut down to the wanted columns, whatever the file's format."""

import contextlib
import io
import itertools
import re
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from sampan._base import files
from sampan._errors import FormatError
from sampan.reader import _columns, _delimited, _numbers, _typed_tables
from sampan.reader._delimited import Row

HEAD_LINES = 100  # searched for the header and the delimiter
PARQUET_START = re.compile(b"PAR1[^\n -~]")
TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|totale|\u5408\u8ba1|\u603b\u8ba1):?", re.I)


class Layout(NamedTuple):
    """What the caller says about a file, as in `table`. `lenient` is for having `missing`."""

    encoding: str | None
    delimiter: str | None
    header: bool
    quoted: bool | None
    skip_lines: Collection[int] | None
    skip_footer: int | None
    lenient: bool
    blank_rows: bool = False


@contextlib.contextmanager
def open_rows(
    path: str, columns: Sequence[str | int], layout: Layout
) -> Iterator[tuple[Iterator[Row], str, bool]]:
    """Give the rows, what their numbers count, and whether 1.234 may be over a thousand."""
    with files.open_inflated(path) as stream:
        if PARQUET_START.match(stream.peek(5)):
            if layout.skip_lines:
                raise FormatError(f"{path}: a Parquet file has no lines; leave out skip_lines=")
            rows = _typed_tables.parquet(stream, path, columns)
            yield _without_footer(rows, layout), "row", False
            return
        head, rest, opening = _head(stream, path, layout)
        if opening:
            unit = "row" if opening == "[" else "line"
            objects = _typed_tables.json_objects(itertools.chain(head, rest), path, unit == "row")
            rows = _typed_tables.json_rows(objects, f"{path}, {unit}", columns, layout.lenient)
            yield _without_footer(rows, layout), unit, False
            return
        rows, delimiter = _split(head, rest, path, columns, layout)
        # Spreadsheets write semicolons where the decimal mark is a comma.
        cells = (
            cell.strip('"\n') for line in head for cell in line.split(delimiter) if "," in cell
        )
        in_doubt = delimiter == ";" or _numbers.decimal_mark(cells) == ","
        yield _select(rows, path, columns, layout), "line", in_doubt


class Outline(NamedTuple):
    """How a table begins. Only CSV and TSV with some data have the other fields."""

    format: str  # "parquet", "json" or "delimited"
    names: list[str]  # or the first row's cells, if there is no header
    delimiter: str = ""
    first_line: int = 0  # of the data
    width: int = 0  # of the first row of data


def outline(path: str, columns: Sequence[str | int], layout: Layout) -> Outline:
    """Read the start of a table whose header has at least these columns."""
    with files.open_inflated(path) as stream:
        if PARQUET_START.match(stream.peek(5)):
            with _typed_tables.open_parquet(stream, path) as file:
                return Outline("parquet", file.schema_arrow.names)
        head, rest, opening = _head(stream, path, layout)
        if opening:
            objects = _typed_tables.json_objects(itertools.chain(head, rest), path, opening == "[")
            some = (one for _, one in itertools.islice(objects, 10_000) if isinstance(one, dict))
            return Outline("json", list(dict.fromkeys(itertools.chain.from_iterable(some))))
        rows, delimiter = _split(head, rest, path, columns, layout)
        top = list(itertools.islice(rows, HEAD_LINES))
    names = next((cells for _, cells in top if cells), [])
    if layout.header:
        top = list(itertools.dropwhile(lambda row: not row[1], top))[1:]
    if not (width := next((len(cells) for _, cells in top if cells), 0)):
        return Outline("delimited", names)
    return Outline("delimited", names, delimiter, top[0][0], width)


def _head(
    stream: io.BufferedReader, path: str, layout: Layout
) -> tuple[list[str], Iterator[str], str]:
    """Return the first lines, the others, and the bracket that opens the file if it is JSON."""
    numbered = enumerate(files.text_lines(stream, path, layout.encoding, "encoding="), 1)
    rest = ("\n" if n in (layout.skip_lines or ()) else line for n, line in numbered)
    head = list(itertools.islice(rest, HEAD_LINES))
    texts = (line.lstrip()[:100] for line in head)
    opening = "".join(text for text in texts if not text.startswith(_typed_tables.COMMENTS))
    is_json = layout.delimiter is None and re.match(r"""\{\s*["'}]|\[\s*\{""", opening)
    return head, rest, opening[0] if is_json else ""


def _split(
    head: list[str], rest: Iterator[str], path: str, columns: Sequence[str | int], layout: Layout
) -> tuple[Iterator[Row], str]:
    """Return the rows below any title, and their delimiter."""
    names = [column for column in columns if isinstance(column, str)] if layout.header else None
    start, delimiter = _delimited.find_start(head, path, names, layout.delimiter, layout.quoted)
    lines = itertools.chain(head[start:], rest)
    has_blanks = layout.blank_rows and delimiter == _delimited.ONE_COLUMN
    rows = _delimited.rows(lines, path, start + 1, delimiter, layout.quoted, has_blanks)
    if has_blanks:
        rows = (row for row in rows if row[0] not in (layout.skip_lines or ()))
    return rows, delimiter


def _select(
    rows: Iterator[Row], path: str, columns: Sequence[str | int], layout: Layout
) -> Iterator[Row]:
    rows, ahead = itertools.tee(rows)
    top = list(itertools.islice((row for row in ahead if row[1]), 3))
    del ahead  # or it would keep every row
    if not top:
        raise FormatError(f"{path}: empty; expected the columns {_columns.shown(*columns)}")
    first, names = top[0]
    if layout.header and layout.skip_lines is None and top[2:] and _is_units(top[1][1], top[2][1]):
        raise _doubt(path, top[1][0], "units")
    positions = _columns.require(columns, names, f"{path}, line {first}")
    # A delimiter at the end of the header does not make a column that rows must have.
    needed = max(max(positions) + 1, _delimited.reach(names)) if layout.header else len(names)
    last, texts = first, [""]
    for number, cells in _without_footer(rows, layout):
        if cells and (len(cells) < needed or any(cells[len(names) :])):
            raise FormatError(
                f"{path}, line {number}: {len(cells)} cell{'s' * (len(cells) > 1)} "
                f"({_columns.shown(*cells)}), but line {first} has {needed}; quote any cell that "
                f"holds the delimiter or a line break, or pass skip_lines=[{number}] to skip it"
            )
        if number > first or not layout.header:
            last, texts = (number, cells) if any(cells) else (last, texts)
            yield number, cells and [cells[i] for i in positions]
    label, *sums = [*filter(None, texts)] or [""]
    # "total" in a full row is a word like any other, as in a table of words and their counts.
    is_totals = TOTAL.fullmatch(label) and not (label.islower() and all(texts))
    is_unsaid = layout.skip_lines is None and layout.skip_footer is None
    if is_totals and is_unsaid and sums and all(map(_numbers.readings, sums)):
        raise _doubt(path, last, "totals", "skip_footer=1 or ")


def _is_units(cells: list[str], below: list[str]) -> bool:
    """Tell whether a row has gaps, and otherwise only short words above numbers."""
    pairs = [
        (a, b) for a, b in zip(cells, below, strict=False) if a.lower() not in _numbers.MISSING
    ]
    units = (len(a) <= 8 and not _numbers.readings(a) and _numbers.readings(b) for a, b in pairs)
    return "" in cells and bool(pairs) and all(units)


def _doubt(path: str, number: int, kind: str, cure: str = "") -> FormatError:
    return FormatError(
        f"{path}, line {number}: the row looks like {kind}; pass {cure}skip_lines=[{number}] to "
        "skip it, or skip_lines=[] to keep it"
    )


def _without_footer(rows: Iterator[Row], layout: Layout) -> Iterator[Row]:
    held: deque[Row] = deque()
    for row in rows:
        if row[1] or layout.lenient:
            held.append(row)
        if len(held) > (layout.skip_footer or 0):
            yield held.popleft()
