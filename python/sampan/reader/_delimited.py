"""CSV and TSV files: where the table starts, and its rows as the csv module splits them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from sampan._base.files import MAX_LINE, UNDECODABLE
from sampan._errors import FormatError
from sampan.reader import _columns, _numbers

Row = tuple[int, list[Any]]  # the line on which it starts, and its cells

ONE_COLUMN = UNDECODABLE  # as a delimiter, since no text holds it
_DELIMITERS = "\t;|,"  # the less likely one is to occur in a cell, the earlier


def _parser(lines: Iterable[str], delimiter: str, quoted: bool | None, strict: bool = False) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))  # the process has only one limit
    quoting: Any = csv.QUOTE_NONE if quoted is False else csv.QUOTE_MINIMAL
    skip = delimiter != " "
    return csv.reader(
        lines, delimiter=delimiter, quoting=quoting, skipinitialspace=skip, strict=strict
    )


def find_start(
    head: list[str], path: str, names: list[str] | None, delimiter: str | None, quoted: bool | None
) -> tuple[int, str]:
    """Return where the table starts among a file's first lines, and its delimiter.

    `names` are those that the header must have, or None if there is no header.
    """
    # Only the real pass reports what the parser refuses: huge cells, and NUL before Python 3.11.
    head = [line[: MAX_LINE // len(head)].replace("\0", "") for line in head]
    first = 0
    if head and (hint := re.fullmatch(r'"?sep=([^"\n])"?[,;\s]*', head[0], re.I)):
        first, delimiter = 1, delimiter or hint[1]
    if not names:
        delimiter = delimiter or _commonest(head[first:], path, quoted)
    filled = [i for i in range(first, len(head)) if head[i].strip(f"{delimiter or _DELIMITERS} \n")]
    if names is None or not filled:
        return first, delimiter or ONE_COLUMN

    def split(index: int, at: str) -> list[str]:
        return [cell.strip() for cell in next(_parser(head[index : index + 10], at, quoted))]

    def rating(index: int, at: str) -> tuple[int, bool, int]:
        cells = split(index, at)
        return sum(map(bool, _columns.matches(names, cells))), reach(cells) > 1, len(cells)

    best, start, found = (-1, False), first, ONE_COLUMN
    for order, index in enumerate(filled):
        # A header of one cell yields only to the next line, since it may be that line's title.
        if best == (len(names), True) or (best[0] == len(names) > 0 and order > 1):
            break
        if not (order and len(names) == 1 and ", " in head[index]):  # a sentence with that word
            at = max(delimiter or ONE_COLUMN + _DELIMITERS, key=lambda at: rating(index, at))
            best, start, found = max(
                (best, start, found), (rating(index, at)[:2], index, at), key=lambda r: r[0]
            )
    # Titles are narrower than the header, or else it may be a row of data that holds the names.
    width, titles = reach(split(start, found)), [i for i in filled if i < start]
    room = width - 1 if len(names) > 1 or start - 1 not in titles else min(width - 1, 1)
    for index in titles:
        cells = next(_parser([head[index]], found, quoted))
        if head[index].startswith("# "):
            continue
        if names and index == start - 1 and all(_columns.matches(names, cells)):
            raise FormatError(
                f"{path}, line {index + 1}: it could be the header, or a title above it; pass "
                f"skip_lines={[i + 1 for i in titles]}, or quote line {start + 1} if it is one cell"
            )
        if reach(cells) > room:
            raise FormatError(
                f"{path}, line {index + 1}: no column {_columns.shown(*names)}; the columns are "
                f"{_columns.shown(*map(str.strip, cells))}. If the header is line {start + 1}, "
                f"pass skip_lines={[i + 1 for i in titles]}"
            )
    return start, found


def reach(cells: list[str]) -> int:
    """Count the cells up to the last that is filled."""
    return max((i for i, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _commonest(head: list[str], path: str, quoted: bool | None) -> str:
    """Return the delimiter that gives the most rows one width."""
    tables, votes = {at: [*filter(reach, _parser(head, at, quoted))] for at in _DELIMITERS}, {}
    for at, table in tables.items():
        widths = Counter(len(cells) for cells in table if len(cells) > 1)
        votes[at] = max(widths.values()) if 2 * widths.total() > len(table) else 0
    if not votes[best := max(votes, key=votes.__getitem__)]:
        return ONE_COLUMN
    # Decimal commas, and commas that a space follows, are no reason for doubt.
    commas = (cell for cells in tables[best] for cell in cells if re.search(",(?! )", cell))
    if best in ";|" and votes[","] == votes[best] and not all(map(_numbers.readings, commas)):
        raise FormatError(f"{path}: the rows divide alike at {best!r} and ','; pass delimiter=")
    return best


def rows(
    lines: Iterable[str],
    path: str,
    number: int,
    delimiter: str,
    quoted: bool | None,
    with_blanks: bool,
) -> Iterator[Row]:
    """Yield the rows from line `number` on. One of bare delimiters has no cells.

    `with_blanks` makes each blank line above a row a row of one empty cell.
    """
    first_blank = number
    source: list[str] = []  # the current row's lines

    def recorded() -> Iterator[str]:
        size, most_lines = 0, MAX_LINE // 64  # short lines take more memory than their characters
        for line in lines:
            size = size + len(line) if source else len(line)
            source.append(line)
            if size > MAX_LINE or len(source) > most_lines:
                raise csv.Error(
                    f"a quote is still open at the limit of a row, {MAX_LINE:,} characters or "
                    f"{most_lines:,} lines"
                )
            yield line

    try:
        for cells in _parser(recorded(), delimiter, quoted, strict=True):
            text = "".join(source)
            if len(source) > 1 and quoted is None and _has_stray_quotes(text, cells, delimiter):
                raise FormatError(
                    f"{path}, line {number}: a quoted cell spans lines that look like rows; pass "
                    "quoted=False if no cell is quoted, or quoted=True if they are one cell"
                )
            bare = [cell.strip() for cell in cells]
            if with_blanks and text.strip():
                yield from ((blank, [""]) for blank in range(first_blank, number))
                first_blank = number + len(source)
            if quoted is not False and '"' in text:
                yield number, cells if bare == cells else _trimmed(cells, text, delimiter)
            elif any(bare) or len(bare) > 1:
                yield number, bare if any(bare) else []
            number += len(source)
            source.clear()
    except csv.Error as error:
        cause = "text follows a cell's closing quote" if "expected after" in str(error) else error
        cause = "a quote opens a cell and is not closed" if "of data" in str(error) else cause
        raise FormatError(
            f'{path}, line {number}: {cause}; write a quotation mark in a quoted cell as "", or '
            "pass quoted=False if no cell is quoted"
        ) from None


def _has_stray_quotes(text: str, cells: list[str], delimiter: str) -> bool:
    """Tell whether the quotation marks around a row's line breaks may be text in other rows."""
    if delimiter in "\t|" and any(delimiter in cell and "\n" in cell for cell in cells):
        return True  # many such files have no quoting
    plain = text.replace(delimiter, "\n").split("\n")
    return all(cell.strip() == '"' for cell in plain if '"' in cell)


def _trimmed(cells: list[str], text: str, delimiter: str) -> list[str]:
    """Strip the cells that are not quoted, which the parser does not tell apart."""
    result, position = [], 0
    for cell in cells:
        while delimiter != " " and text.startswith(" ", position):
            position += 1
        is_quoted = text.startswith('"', position)
        result.append(cell if is_quoted else cell.strip())
        position += len(cell) + 1 + is_quoted * (2 + cell.count('"'))
    return result
