"""What the cells of a column of labels stand for: classes, sets of classes, or quantities."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sampan._errors import FormatError
from sampan.cli._tables import tidy
from sampan.reader import _numbers
from sampan.tasks import _amounts
from sampan.tasks._labels import are_lists
from sampan.text import _normalized

LEAST_ROWS = 10
MOST_CLASSES = 1000
MOST_NUMBERED_CLASSES = 20  # more different integers are quantities
SEPARATOR = "|"  # also joins the lists of JSON and Parquet, and ends each

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


class Labels:
    """`counts` has the number of rows for each different cell, as text."""

    def __init__(self, path: Path, column: str, counts: Counter[str]) -> None:
        self._path, self._column = path, column
        counts = Counter({cell: count for cell, count in counts.items() if cell.strip()})
        words = {cell for cell in counts if not _numbers.readings(cell[:400])}
        if len(words) < len(counts):  # among numbers, NA is a gap and no class
            gaps = {cell for cell in words if cell.strip().lower() in _numbers.MISSING}
            for cell in gaps if len(words - gaps) * 20 <= len(counts) else ():
                del counts[cell]
        self._counts, self._words = counts, words & counts.keys()
        self.unit = _amounts.unit_of([c for c in counts if c.lower() not in _numbers.MISSING])

    @classmethod
    def of_rows(cls, path: Path, column: str, rows: Iterable[tuple[str, str]]) -> "Labels":
        """Count the second cells."""
        return cls(path, column, Counter(label for _, label in rows))

    def are_quantities(self, of_texts: bool) -> bool:
        """Tell whether they are fractions, or too many different integers to be classes."""
        if self.unit:
            return len(self._counts) > MOST_NUMBERED_CLASSES
        keys = {_class_key(cell) for cell in self._counts.keys() - self._words}
        if not keys or len(self._words) * 20 > len(self._counts):
            return False
        if not all(re.fullmatch(r"[+-]?[0-9]{1,18}", key) for key in keys):
            return True
        values = list(map(int, keys))
        if of_texts and max(values) - min(values) < 1.2 * len(values) <= MOST_CLASSES:
            return False  # as in a set of intents, which are numbered in a row
        return len(values) > MOST_NUMBERED_CLASSES

    def separator(self, given: str | None) -> str:
        """Return what stands between the classes of a cell, or "" if each cell is one class."""
        if given != "" and all(cell.endswith(SEPARATOR) for cell in self._counts):
            return SEPARATOR
        return SEPARATOR * are_lists(self._counts, SEPARATOR) if given is None else given

    def classes(self, separator: str | None = None) -> dict[str, Any]:
        """Return the class, or the list of classes, of each cell that has one."""
        counts, rows = self._counts, self._counts.total()
        if rows < LEAST_ROWS:
            raise FormatError(
                f"{self._path}: found {rows} rows to learn from, expected at least {LEAST_ROWS}"
            )
        given, separator = separator, self.separator(separator)
        if given is None and not separator:
            for other in (mark for mark in ";," if are_lists(counts, mark)):
                print(f"If a label lists several classes, pass --separator '{other}'")
        parts = {
            cell: [*filter(None, map(tidy, cell.split(separator) if separator else [cell]))]
            for cell in counts
        }
        spellings: Counter[str] = Counter()
        for cell, labels in parts.items():
            spellings.update(dict.fromkeys(labels, counts[cell]))
        names = self._names(spellings, min(MOST_CLASSES, rows // 2), 1 if separator else 2)
        if not separator:
            return {cell: names[label] for cell, (label,) in parts.items()}
        print(f"Each row may have several classes, between {separator!r}")
        return {cell: sorted({names[label] for label in labels}) for cell, labels in parts.items()}

    def _names(self, spellings: Counter[str], most: int, least: int) -> dict[str, Any]:
        """Give all spellings of a class the commonest, or its number if all are numbers."""
        groups: dict[str, list[str]] = {}
        for label, _ in spellings.most_common():
            groups.setdefault(_class_key(label), []).append(label)
        if not least <= len(groups) <= most:
            raise FormatError(
                f"{self._path}: column {self._column!r} has {len(groups):,} different "
                f"value{'s' * (len(groups) != 1)} in {self._counts.total():,} rows; --label needs "
                f"a column of 2 to {most:,} classes"
            )
        for labels in (labels for labels in groups.values() if len(labels) > 1):
            print(f"Counted as one class: {', '.join(map(repr, labels))}")
        are_numbers = all(map(_INTEGER.fullmatch, groups))
        return {
            label: int(key) if are_numbers else labels[0]
            for key, labels in groups.items()
            for label in labels
        }


def _class_key(label: str) -> str:
    """Return the same for "Spam", "spam" and "spam.", and for "1" and "1.0"."""
    key = _normalized(label.strip()).casefold()
    return re.sub(r"^(-?\d+)[.,]0$", r"\1", key).removesuffix(".") or key
