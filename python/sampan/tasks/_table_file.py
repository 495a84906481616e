"""A file as a reader of Arrow tables, with each column's type found from its first filled rows."""

import contextlib
import os
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from sampan import reader
from sampan._base import files
from sampan._errors import ArgumentValueError, FormatError
from sampan._feed import arrow
from sampan.reader import _columns, _numbers, _rows
from sampan.tasks import _cells
from sampan.tasks._amounts import CODE
from sampan.tasks._labels import are_lists

BATCH_CELLS = 1 << 19
LEAST_NUMERIC_SHARE = 0.95  # the other cells of such a column are taken for mistakes

_INDEXES = ("", "Unnamed: 0", "__index_level_0__")  # as pandas writes its row numbers
_READER_OPTION = re.compile(r"\b(delimiter|encoding|header|quoted|skip_footer|skip_lines)=")


class TableFile:
    """Reads `label` and `columns`, by default all. Those that are `verbatim` stay as they are.

    A row that has no cell in any of them, as spreadsheets leave at the end, is left out.

    Attributes:
        names: The columns that it reads, as the file spells them. `label` is the last.
        kinds: For each column of strings that it converts: "number" or "list".
    """

    def __init__(
        self,
        path: files.Path,
        label: str,
        columns: Sequence[str] | None = None,
        verbatim: Collection[str] = (),
        **options: Any,
    ) -> None:
        self._path, self._options = files.path_name("fit", path), options
        os.stat(self._path)
        if not os.path.isfile(self._path):
            raise ArgumentValueError(f"{self._path} is not a regular file, so it cannot be reread")
        if columns is None:
            columns = input_names(self._path, [label], **options)
        if len(columns) > _cells.MOST_COLUMNS + 1:  # the label may be among them
            _cells.check_width(self._path, len(columns))
        outline = _outline(self._path, [label, *columns], options)
        *others, last = _columns.require([*columns, label], outline.names, self._path)
        others = [i for i in dict.fromkeys(others) if i != last]
        self.names = [outline.names[i] for i in [*others, last]]
        self.kinds: dict[str, str] = {}
        kept = {i for found in _columns.matches(verbatim, self.names) for i in found}
        unknown = [name for i, name in enumerate(self.names) if i not in kept]
        with contextlib.closing(self._read()) as tables:
            while unknown and outline.format != "parquet" and (head := next(tables, None)):
                for name in [name for name in unknown if _cells.is_filled(head[name]).any()]:
                    unknown.remove(name)
                    if arrow.is_text(head[name]) and (kind := _kind(head[name])):
                        self.kinds[name] = kind
                    elif str(head[name].type) in ("int64", "double"):
                        self.kinds[name] = "number"  # in JSON, a later row may have a fraction

    def __call__(self) -> Iterator[Any]:
        for table in self._read():
            if not _cells.is_filled(table[self.names[-1]]).all():
                table = table.filter(_cells.filled_rows(table))
            for i, name in enumerate(self.names):
                if self.kinds.get(name) == "list":
                    table = table.set_column(i, name, _cells.lists(table[name]))
            yield table

    def _read(self) -> Any:
        types = {name: float for name, kind in self.kinds.items() if kind == "number"}
        size = min(max(BATCH_CELLS // len(self.names), 100), 20_000)
        try:
            yield from reader.table(
                self._path, self.names, types, missing=None, batch_size=size, **self._options
            )()
        except FormatError as error:
            if "is not a number" not in str(error):
                raise
            raise FormatError(
                f"{error}. If it is a code, name the column in categorical="
            ) from None


@contextlib.contextmanager
def reader_options_explained(table: Any) -> Iterator[None]:
    """If `table` is a path, say where an option that the reader's error suggests can be given."""
    try:
        yield
    except FormatError as error:
        if not isinstance(table, str | os.PathLike) or not _READER_OPTION.search(str(error)):
            raise
        raise FormatError(
            f"{error}. That is an option of reader.table: give "
            "reader.table(path, columns, types, batch_size=4096, ...) in place of the path"
        ) from None


def input_names(path: str, others: Sequence[str], **options: Any) -> list[str]:
    """Return a table's columns, but for `others`, which it must have, and any row numbers."""
    names = _outline(path, others, options).names
    left_out = _columns.require(others, names, path)
    return [name for i, name in enumerate(names) if i not in left_out and name not in _INDEXES]


def _outline(path: str, columns: Sequence[str], options: dict[str, Any]) -> _rows.Outline:
    encoding, quoted, skipped = map(options.get, ("encoding", "quoted", "skip_lines"))
    outline = _rows.outline(
        path, columns, _rows.Layout(encoding, None, True, quoted, skipped, None, True)
    )
    if not outline.names:
        raise FormatError(f"{path}: empty; expected the columns {_columns.shown(*columns)}")
    return outline


def _kind(cells: Any) -> str | None:
    texts, positions = arrow.distinct(cells)
    # The commonest values, and the first of the others, tell enough.
    counts = np.bincount(positions)
    chosen = np.argsort(-counts, kind="stable")[:2000].tolist()
    filled = {
        texts[i]: counts[i] for i in chosen if (texts[i] or "").lower() not in _numbers.MISSING
    }
    if not filled:
        return None
    numeric = sum(count for text, count in filled.items() if _numbers.readings(text[:400]))
    if numeric >= LEAST_NUMERIC_SHARE * sum(filled.values()):
        return None if any(map(CODE.fullmatch, filled)) else "number"
    return "list" if are_lists(filled, _cells.LIST_SEPARATOR) else None
