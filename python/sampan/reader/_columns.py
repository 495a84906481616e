"""Finding a table's columns by the names that users type."""

import unicodedata
from collections.abc import Iterable, Sequence

from sampan._errors import FormatError


def fold(name: str) -> str:
    """Return what is left of a name without letter case, Unicode variants and spacing."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return " ".join(plain.replace("_", " ").replace("-", " ").split())


def shown(value: object) -> str:
    """Return a value's repr, cut to fit in a message."""
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def listed(names: Iterable[object]) -> str:
    """Return the first few names, for a message."""
    parts = [shown(name) for name in names]
    return ", ".join(parts[:30]) + (", ..." if len(parts) > 30 else "") or "none"


def find(column: str | int, names: Sequence[str], place: str) -> int | None:
    """Return a column's position, or None. An exact name wins over one that is spelt alike."""
    if isinstance(column, int):
        return column if column < len(names) else None
    matches = [i for i, name in enumerate(names) if name == column]
    if not matches:
        key = fold(column)
        matches = [i for i, name in enumerate(names) if fold(name) == key]
        if not matches and names and fold(names[0].lstrip("#")) == key:
            matches = [0]  # numpy.savetxt writes its header as a comment
    if len(matches) > 1:
        raise FormatError(
            f"{place}: {len(matches)} columns could be {column!r} "
            f"({listed(names[i] for i in matches)}); rename one"
        )
    return matches[0] if matches else None


def locate(columns: Sequence[str | int], names: Sequence[str], place: str) -> list[int]:
    """Return the position of every column."""
    positions = []
    for column in columns:
        if (position := find(column, names, place)) is None:
            raise FormatError(f"{place}: no column {column!r}; the columns are {listed(names)}")
        positions.append(position)
    return positions
