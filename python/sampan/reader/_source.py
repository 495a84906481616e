"""A table's rows with their numbers converted, one by one. This defines what a file holds."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from sampan._base import unicode
from sampan._errors import FormatError
from sampan.reader import _columns, _numbers, _rows
from sampan.reader._delimited import Row

_SAMPLE_ROWS = 1000  # searched for the decimal mark before the first row is given

Style = tuple[type, str | None, bool]  # the arguments of `_numbers.number` after the cell


class Source(NamedTuple):
    """The checked arguments of `table`. `kinds` has the type of each numeric column."""

    path: str
    columns: list[str | int]
    kinds: dict[int, type]
    layout: _rows.Layout
    decimal: str | None
    normalize: bool

    def rows(self, missing: Any) -> Iterator[tuple[Any, ...]]:
        """Yield a tuple for each row."""
        with _rows.open_rows(self.path, self.columns, self.layout) as (found, unit, in_doubt):
            rows, styles = self._sampled(found, in_doubt)
            for number, cells in rows:
                for i, style in styles.items():
                    try:
                        value = _numbers.number(cells[i], *style)
                        if value is None and not self.layout.lenient:
                            raise ValueError("is a missing number; pass missing=0 or another value")
                    except ValueError as error:
                        skip = f". To skip the row, pass skip_lines=[{number}]" * (unit == "line")
                        raise FormatError(
                            f"{self.path}, {unit} {number}, column {self.columns[i]!r}: "
                            f"{_columns.shown(cells[i])} {error}{skip}"
                        ) from None
                    cells[i] = value
                if self.normalize:
                    cells = [unicode.normalize("NFC", c) if type(c) is str else c for c in cells]
                yield tuple(
                    cells if missing is None else [missing if c is None else c for c in cells]
                )

    def styles(self) -> dict[int, Style]:
        """Return how each numeric column is written. This also checks how the table begins."""
        with _rows.open_rows(self.path, self.columns, self.layout) as (found, _, in_doubt):
            rows, styles = self._sampled(found, in_doubt)
            next(rows, None)
            return styles

    def _sampled(
        self, found: Iterator[Row], point_in_doubt: bool
    ) -> tuple[Iterator[Row], dict[int, Style]]:
        rows = ((n, cells or [""] * len(self.columns)) for n, cells in found)
        sample = list(itertools.islice(rows, _SAMPLE_ROWS if self.kinds else 0))
        marks = {
            i: self.decimal or _numbers.decimal_mark(cells[i] for _, cells in sample)
            for i in self.kinds
        }
        if len(in_file := set(marks.values()) - {None}) == 1:
            marks = dict.fromkeys(self.kinds, *in_file)
        styles = {
            i: (kind, marks[i], kind is float and not point_in_doubt)
            for i, kind in self.kinds.items()
        }
        return itertools.chain(sample, rows), styles
