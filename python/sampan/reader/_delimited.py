"""The layout of CSV and TSV files: the delimiter, the header, and the rows that are not data."""

import itertools
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from sampan._errors import FormatError, warn_once
from sampan.reader import _columns, _numbers
from sampan.reader._records import NO_DELIMITER, Record, records

_DELIMITERS = "\t;|,"  # the less likely one is to occur in a cell, the earlier
_HEAD_LINES = 100
_TITLE_LINES = 3
_TOTAL = re.compile(r"(grand )?totals?|sum|summe|gesamt|totale|\u5408\u8ba1|\u603b\u8ba1", re.I)


@dataclass(frozen=True)
class Layout:
    """What the caller says about a file. None leaves it to be found out."""

    delimiter: str | None
    header: bool
    quoted: bool
    skip_footer: int | None


def read(
    lines: Iterator[str], path: str, columns: Sequence[str | int], layout: Layout
) -> tuple[str, Iterator[Record]]:
    """Return the delimiter, and the rows cut down to `columns`."""
    head = list(itertools.islice(lines, _HEAD_LINES))
    delimiters = layout.delimiter or _DELIMITERS
    start = 0
    if head and (hint := re.fullmatch(r'"?sep=(.)"?[,;\s]*', head[0], re.I)):
        delimiters, start = layout.delimiter or hint[1], 1
    names = [column for column in columns if isinstance(column, str)]
    if names:
        start, delimiter = _find_header(head, start, names, delimiters, layout.quoted, path)
    else:
        delimiter = layout.delimiter or _commonest(head[start:], delimiters, layout.quoted, path)
        if layout.header:
            start = _below_title(head, start, delimiter, layout.quoted)
    body = itertools.chain(head[start:], lines)
    rows = records(body, delimiter, layout.quoted, path, start + 1)
    return delimiter, _select(rows, path, columns, layout)


def _first_rows(lines: Iterable[str], delimiter: str, quoted: bool, count: int) -> list[list[str]]:
    rows = []
    try:
        for _, cells in itertools.islice(records(lines, delimiter, quoted, ""), count):
            rows.append(cells)
    except FormatError:
        pass  # the wrong delimiter, or a fault that the real pass will report
    return rows


def _find_header(
    head: list[str], start: int, names: list[str], delimiters: str, quoted: bool, path: str
) -> tuple[int, str]:
    """Return the index and delimiter of the first line with all the names, or else the nearest."""
    wanted = {_columns.fold(name) for name in names}
    best: tuple[tuple[int, int], int, str] | None = None
    filled_above = 0
    for index in range(start, len(head)):
        options = []
        for delimiter in delimiters if head[index].strip(delimiters + " \n") else "":
            for cells in _first_rows(head[index : index + 10], delimiter, quoted, 1):
                found = len(wanted & {_columns.fold(cell) for cell in cells})
                options.append((found, sum(map(bool, cells)), len(cells), delimiter))
        found, filled, width, delimiter = max(options, key=lambda o: o[:3], default=(0, 0, 0, ""))
        if width == 1 and len(delimiters) > 1:
            delimiter = NO_DELIMITER
        # One name alone may be a cell of data, if the line above is as full, or it may be a title,
        # if nothing stands beside it and a wider header comes soon.
        is_data = len(wanted) == 1 and filled_above >= max(filled, 2)
        filled_above = filled
        if best and best[0][0] == len(wanted) and index > best[1] + _TITLE_LINES:
            break
        if is_data or not filled:
            continue
        if found == len(wanted) and filled > 1:
            return index, delimiter
        score = (found, min(filled, 2))
        if best is None or score > best[0]:
            best = (score, index, delimiter)
    if best is None:
        if any(line.strip(_DELIMITERS + " \n") for line in head[start:]):
            return start, delimiters[-1]
        raise FormatError(f"{path}: empty; expected a header with {_columns.listed(names)}")
    return best[1:]


def _below_title(head: list[str], start: int, delimiter: str, quoted: bool) -> int:
    """Return where a header of unknown names is: below lines with one text, in the first cell."""
    for index in range(start, len(head)):
        for cells in _first_rows(head[index : index + 10], delimiter, quoted, 1):
            if any(cells[1:]):
                return index
    return start


def _commonest(head: list[str], delimiters: str, quoted: bool, path: str) -> str:
    """Return the delimiter that gives the most rows one width."""
    votes = {}
    for delimiter in delimiters:
        rows = _first_rows(head, delimiter, quoted, _HEAD_LINES)
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        if widths and 2 * widths.total() > len(rows):
            votes[delimiter] = max(widths.values())
    best = max(votes, key=votes.__getitem__, default=NO_DELIMITER)
    if best in ";|" and votes.get(",") == votes[best]:
        # Decimal commas, and commas that a space follows, are no reason for doubt.
        rows = _first_rows(head, best, quoted, _HEAD_LINES)
        if all(any(map(_has_dividing_comma, cells)) for cells in rows if len(cells) > 1):
            raise FormatError(
                f"{path}: the rows divide alike at {best!r} and at ','; pass delimiter={best!r} "
                "or delimiter=','"
            )
    return best


def _has_dividing_comma(cell: str) -> bool:
    return bool(re.search(",(?! )", cell)) and not _numbers.readings(cell)


def _select(
    rows: Iterator[Record], path: str, columns: Sequence[str | int], layout: Layout
) -> Iterator[Record]:
    if (first := next(rows, None)) is None:
        raise FormatError(f"{path}: empty; expected rows of cells")
    first_line, names = first
    positions = _columns.locate(columns, names, f"{path}, line {first_line}")
    width = needed = len(names)
    if layout.header:
        # A delimiter at the end of the header does not make a column that rows must have.
        needed = max(*positions, *(i for i, name in enumerate(names) if name)) + 1
        rows = _without_units(rows, path)
    else:
        rows = itertools.chain([first], rows)
    for number, cells in _without_footer(rows, path, layout.skip_footer):
        if len(cells) != width and (len(cells) < needed or any(cells[width:])):
            cure = "quote any cell that holds the delimiter"
            if len(cells) < needed:
                cure = "quote any cell that holds a line break, and write empty cells too"
            raise FormatError(
                f"{path}, line {number}: {len(cells)} cell{'s' * (len(cells) > 1)}, but line "
                f"{first_line} has {needed}; {cure}"
            )
        if cells == names and layout.header and needed > 1:
            continue  # files joined end to end repeat their header
        yield number, [cells[i] for i in positions]


def _without_units(rows: Iterator[Record], path: str) -> Iterator[Record]:
    """Drop a first row that has only short words, and those only above numbers."""
    top = list(itertools.islice(rows, 2))
    if len(top) == 2 and len(top[0][1]) == len(top[1][1]):
        (number, cells), (_, below) = top
        units = [(cell, under) for cell, under in zip(cells, below, strict=True) if cell]
        if (
            1 < len(cells) > len(units)
            and all(len(cell) <= 8 and not _numbers.readings(cell) for cell, _ in units)
            and all(_numbers.readings(under) for _, under in units)
            and not all(_numbers.is_missing(cell) for cell, _ in units)
        ):
            warn_once(f"{path}, line {number}: skipped a row of units ({_columns.listed(cells)})")
            del top[0]
    return itertools.chain(top, rows)


def _without_footer(rows: Iterator[Record], path: str, count: int | None) -> Iterator[Record]:
    held = deque(itertools.islice(rows, 1 if count is None else count))
    for row in rows:
        held.append(row)
        yield held.popleft()
    if count is None and held:
        number, cells = held[0]
        label, *others = filter(None, cells)
        if label.startswith("```") and not others:
            return  # the end of a block copied from Markdown
        if (
            _TOTAL.fullmatch(label.rstrip(": "))
            and not (label.islower() and all(cells))
            and all(map(_numbers.readings, others))
            and len(cells) > 1
        ):
            raise FormatError(
                f"{path}, line {number}: the last row ({label!r}) looks like totals; delete it, or "
                "pass skip_footer=1 to skip it or skip_footer=0 to keep it"
            )
        yield held[0]
