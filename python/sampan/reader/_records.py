"""Splitting delimited lines into cells.

The csv module would not do: it cannot tell a quoted cell, whose spaces matter, from a bare one,
its limit on a cell's size is shared by the whole process, and it drops the quotation marks of TSV
files that have no quoting.
"""

from collections.abc import Iterable, Iterator

from sampan._errors import FormatError
from sampan._files import MAX_LINE

Record = tuple[int, list[str]]  # the line on which it starts, and its cells

NO_DELIMITER = "\n"  # of a file with one column

_ADVICE = 'write a quotation mark in a quoted cell as "", or pass quoted=False if no cell is quoted'


def records(
    lines: Iterable[str], delimiter: str, quoted: bool, path: str, start: int = 1
) -> Iterator[Record]:
    """Yield the rows that are not empty, with the spaces around bare cells removed."""
    numbered = enumerate(lines, start)
    for number, line in numbered:
        if quoted and '"' in line:
            cells = _split(line, numbered, delimiter, f"{path}, line {number}")
        else:
            cells = [cell.strip() for cell in line.removesuffix("\n").split(delimiter)]
        if any(cells):
            yield number, cells


def _split(line: str, rest: Iterator[tuple[int, str]], delimiter: str, place: str) -> list[str]:
    cells: list[str] = []
    start = 0
    while True:
        end = _cell_end(line, start, delimiter)
        cell = line[start:end].strip()
        if cell.startswith('"'):
            text, last, after = _quoted(line, line.index('"', start) + 1, rest, place)
            quoted_end = _cell_end(last, after, delimiter)
            if not last[after:quoted_end].strip():
                if delimiter == "\t" and "\n" in text:
                    _check_not_rows(text, line.count("\t"), last.count("\t"), place)
                cell, line, end = text, last, quoted_end
            elif "\n" in text or delimiter in text or delimiter not in ("\t", NO_DELIMITER):
                raise FormatError(f"{place}: text follows a cell's closing quote; {_ADVICE}")
        cells.append(cell)
        if end == len(line) or line[end] == "\n":
            return cells
        start = end + 1


def _cell_end(line: str, start: int, delimiter: str) -> int:
    end = line.find(delimiter, start)
    return len(line) if end < 0 else end


def _quoted(
    line: str, start: int, rest: Iterator[tuple[int, str]], place: str
) -> tuple[str, str, int]:
    """Return a quoted cell's text, the line on which it ends, and the position after it."""
    parts = []
    size = 0
    position = start
    while True:
        position = line.find('"', position)
        if position < 0:
            parts.append(line[start:])
            size += len(line) + 64  # a short line takes more memory than its characters
            following = next(rest, None)
            if following is None or size > MAX_LINE:
                raise FormatError(f"{place}: a quote opens a cell and is not closed; {_ADVICE}")
            line, start, position = following[1], 0, 0
        elif line.startswith('"', position + 1):
            position += 2
        else:
            parts.append(line[start:position])
            return "".join(parts).replace('""', '"'), line, position + 1


def _check_not_rows(text: str, first_tabs: int, last_tabs: int, place: str) -> None:
    inner = text.split("\n")[1:-1]
    if 0 < first_tabs == last_tabs and "\t" in text and all("\t" in line for line in inner):
        raise FormatError(
            f"{place}: a quoted cell spans lines that look like rows of their own; "
            "pass quoted=False if no cell is quoted"
        )
