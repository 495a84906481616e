"""Finding a table's columns by the names that users type."""

from collections.abc import Iterable, Sequence

from sampan._base import unicode
from sampan._errors import FormatError


def fold(name: str) -> str:
    """Return what is left of a name without letter case, Unicode variants and spacing."""
    plain = unicode.normalize("NFKC", name).casefold()
    return " ".join(plain.replace("_", " ").replace("-", " ").split())


def shown(*values: object) -> str:
    """Return the first few values' reprs, cut to fit in a message."""
    texts = (text if len(text) <= 60 else text[:57] + "..." for text in map(repr, values[:30]))
    return ", ".join(texts) + ", ..." * (len(values) > 30) or "none"


def matches(columns: Iterable[str | int], names: Sequence[object]) -> list[list[int]]:
    """Return the positions that each column could have. An exact name wins over a like one."""
    exact: dict[object, list[int]] = {}
    for position, name in enumerate(names):
        exact.setdefault(name, []).append(position)
    if all(map(exact.get, columns := list(columns))):  # folding a wide header is slow
        return [exact[column] for column in columns]
    alike: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        alike.setdefault(fold(str(name)), []).append(position)
    if names:  # numpy.savetxt writes its header as a comment
        alike.setdefault(fold(str(names[0]).lstrip("#")), [0])
    return [exact.get(column) or alike.get(fold(str(column)), []) for column in columns]


def locate(columns: Sequence[str | int], names: Sequence[str], place: str) -> list[int | None]:
    """Return each column's position, or None if it is absent."""
    positions: list[int | None] = []
    for column, found in zip(columns, matches(columns, names), strict=True):
        if isinstance(column, int):
            found = [column] if column < len(names) else []
        if len(found) > 1:
            rivals = shown(*(names[i] for i in found))
            raise FormatError(f"{place}: {len(found)} columns could be {column!r} ({rivals})")
        positions.append(found[0] if found else None)
    return positions


def require(columns: Sequence[str | int], names: Sequence[str], place: str) -> list[int]:
    """Return each column's position."""
    positions = locate(columns, names, place)
    if None in positions:
        absent = columns[positions.index(None)]
        raise FormatError(f"{place}: no column {absent!r}; the columns are {shown(*names)}")
    return [position for position in positions if position is not None]
