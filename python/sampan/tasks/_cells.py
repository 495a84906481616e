"""A table in any form as Arrow's, and its columns as numbers, categories or texts.

A cell gives the same result however it was typed, and whatever else is in its column: 3, 3.0 and
"3" are one category. So a model that was trained on a data frame can predict from CSV or JSON.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan._base import hashing
from sampan._base.checks import show, wrong_type
from sampan._base.extras import require
from sampan._errors import DataError
from sampan._feed import arrow
from sampan._feed.columns import items_of, names_of
from sampan._feed.ragged import Ragged
from sampan.reader import _batches, _numbers
from sampan.tasks import _amounts, _dates

LIST_SEPARATOR = "|"
MOST_COLUMNS = 10_000

_NO_BREAK_SPACES = "\xa0\u202f"
_TRUTHS = {"true": "1", "false": "0"}


def library(part: str = "") -> Any:
    """Return pyarrow, or a module of it."""
    return require(f"pyarrow{part}", "tables", "An estimator for tables")


def check_width(who: str, columns: int) -> None:
    """Refuse a table with no inputs, or with too many."""
    if not 0 < columns <= MOST_COLUMNS:
        raise DataError(
            f"{who}: the table has {columns:,} columns to learn from, but needs from 1 to "
            f"{MOST_COLUMNS:,}"
        )


def columns_of(who: str, table: Any) -> dict[str, Any]:
    """Return a table's columns by name, each as it is. Those of a matrix are "0", "1" and so on."""
    if (names := names_of(table)) is not None:
        if len(set(map(str, names))) < len(names):
            raise DataError(f"{who}: the table has two columns of one name: {show(names)}")
        return {str(name): table[name] for name in names}
    if isinstance(table, Mapping):
        return {str(name): column for name, column in table.items()}
    shape: Any = getattr(table, "shape", ())
    if len(shape) == 2:
        if shape[1] > MOST_COLUMNS:
            raise DataError(f"{who}: the matrix has {shape[1]:,} columns; at most {MOST_COLUMNS:,}")
        matrix = np.asarray(table.toarray() if hasattr(table, "toarray") else table)
        return {str(number): column for number, column in enumerate(matrix.T)}
    rows = list(table) if isinstance(table, Iterable) and not isinstance(table, str) else [table]
    if all(isinstance(row, Mapping) for row in rows):
        keys = dict.fromkeys(itertools.chain.from_iterable(rows))
        if len(keys) > MOST_COLUMNS + 1:  # with the labels. Each key gets a cell in every row
            raise DataError(
                f"{who}: the rows have {len(keys):,} different keys, {show(list(keys))}, but a "
                f"table may have at most {MOST_COLUMNS:,} columns"
            )
        return {str(key): [row.get(key) for row in rows] for key in keys}
    if not all(isinstance(row, list | tuple | np.ndarray) for row in rows):
        accepted = "a data frame, an Arrow table, a matrix, a dict of columns or a list of rows"
        raise wrong_type(who, "the table", table, accepted)
    if len(widths := set(map(len, rows))) > 1:
        raise DataError(f"{who}: the rows differ in length, from {min(widths)} to {max(widths)}")
    return {str(number): list(cells) for number, cells in enumerate(zip(*rows, strict=True))}


def table_of(who: str, columns: Mapping[str, Any]) -> Any:
    """Return an Arrow table. A field's metadata says if numbers were mixed with other cells."""
    pa, arrays, fields = library(), [], []
    for name, column in columns.items():
        is_mixed = False
        if hasattr(type(column), "to_arrow") and str(getattr(column, "dtype", "")) != "Object":
            column = column.to_arrow()
        elif str(getattr(column, "dtype", "object")).lower() != "object" and np.ndim(column) == 1:
            try:
                column = pa.array(column, from_pandas=True)
            except pa.ArrowException:
                column = arrow.from_cells(column.tolist())
        elif not arrow.is_array(column):
            cells = list(items_of(who, f"the column {name!r}", column))
            try:
                column = arrow.from_cells(cells)
            except DataError as error:
                raise DataError(f"{who}: in the column {name!r}, {error}") from None
            is_mixed = arrow.is_text(column) and any(
                type(c) in (int, float) and c == c for c in cells
            )
        arrays.append(column)
        fields.append(pa.field(name, column.type, metadata={"mixed": "1"} if is_mixed else None))
    if len(set(map(len, arrays))) > 1:
        lengths = {name: len(array) for name, array in zip(columns, arrays, strict=True)}
        raise DataError(f"{who}: the columns differ in length: {show(lengths)}")
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def concatenated(who: str, tables: list[Any]) -> Any:
    """Return the rows of several tables. A column whose type varies becomes one of strings."""
    pa, names = library(), tables[0].column_names
    for other in (table.column_names for table in tables if table.column_names != names):
        raise DataError(f"{who}: one table has the columns {show(names)}, another {show(other)}")
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException:
        cells = {name: [c for table in tables for c in table[name].to_pylist()] for name in names}
        return table_of(who, cells)


def with_gaps(column: Any) -> Any:
    """Return a column in which, if it is Arrow's, an empty string is null, as a file means it."""
    if not (arrow.is_array(column) and arrow.is_text(column)):
        return column
    return library(".compute").if_else(library(".compute").equal(column, ""), None, column)


def is_filled(column: Any) -> NDArray[np.bool_]:
    """Tell for each cell of an Arrow array whether it has a value."""
    return np.asarray(with_gaps(column).is_valid(), bool)


def filled_rows(table: Any) -> NDArray[np.bool_]:
    """Tell for each row of an Arrow table whether any of its cells has a value."""
    return np.asarray(np.any(list(map(is_filled, table.columns)), axis=0))


def is_list(column: Any) -> bool:
    """Tell whether an Arrow array holds lists."""
    return "list" in str(column.type).partition("<")[0]


def numbers(column: Any) -> NDArray[np.float64]:
    """Return NaN for a gap. A ValueError quotes a cell that is no number."""
    column = arrow.whole(column)
    if library().types.is_struct(column.type):
        raise ValueError(f"{show(column.drop_null()[:1].to_pylist())[1:-1]} is not a number")
    if arrow.is_text(column):
        column = _respelt(column, _TRUTHS)
    return _filled(_batches.numbers(column, float, None, True))


def amounts(column: Any, unit: str, mark: str | None) -> NDArray[np.float64]:
    """Return `numbers`, of which those in strings may have the unit."""
    if not arrow.is_text(column := arrow.whole(column)):
        column, mark = texts(column), "."
    return _converted(column, lambda text: _amounts.value(text, unit, mark))


def quantities(column: Any, mark: str | None = None) -> NDArray[np.float64]:
    """Return `numbers`, or `amounts` if the strings have a unit."""
    if arrow.is_text(column) and (unit := _amounts.unit_of(found := different(column))) is not None:
        return amounts(column, unit, mark or _amounts.mark_of(found, unit))
    return numbers(column)


def different(strings: Any) -> list[str]:
    """Return each string once, but for those that stand for a gap among numbers."""
    return [text for text in strings.unique().to_pylist() if not _is_missing(text)]


def seconds(column: Any, order: str | None = None) -> NDArray[np.float64]:
    """Return the times since 1970, with NaN for a gap. A ValueError quotes a cell that is none."""
    pa, column = library(), arrow.whole(column)
    if column.null_count == len(column):
        return np.full(len(column), np.nan)
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        kind = pa.timestamp("us", getattr(column.type, "tz", None))
        return (
            _filled(column.cast(kind, safe=False).cast("int64").cast("float64", safe=False)) / 1e6
        )
    column = with_gaps(texts(column))
    try:
        return seconds(column.cast(pa.timestamp("us")))
    except pa.ArrowInvalid:
        return _converted(column, lambda text: _dates.seconds(text, order))


def texts(column: Any) -> Any:
    """Return strings, with "" for a gap."""
    pa, column = library(), arrow.whole(column)
    if column.type.num_fields:
        raise ValueError(f"{show(column.drop_null()[:1].to_pylist())[1:-1]} is not a single value")
    if pa.types.is_floating(column.type):
        column = arrow.float_texts(column)
    try:
        return column.cast("large_string").fill_null("")
    except pa.ArrowException:
        raise ValueError(f"values of the type {column.type} are not texts") from None


def categories(column: Any, keeps_zeros: bool) -> hashing.Hashes:
    """Return a hash of each cell. A gap is a category too."""
    compute, encoded = library(".compute"), texts(column).dictionary_encode()
    names = _respelt(compute.utf8_trim_whitespace(encoded.dictionary), _TRUTHS)
    for space in _NO_BREAK_SPACES:
        names = compute.replace_substring(names, space, " ")
    if compute.ends_with(names, ".0").true_count:
        names = compute.replace_substring_regex(names, r"^(-?\d+)\.0$", r"\1")
    if not keeps_zeros and compute.starts_with(names, "0").true_count:
        names = compute.replace_substring_regex(names, r"^0+(\d+)$", r"\1")
    data, offsets = arrow.bytes_of(_batches.composed(names))
    hashes = hashing.of_strings(data, offsets[:-1], np.diff(offsets))
    return hashes[np.asarray(encoded.indices, np.int64)]


def differ_in_zeros(column: Any) -> bool:
    """Tell whether two categories are the same but for their leading zeros."""
    kept, dropped = (len(np.unique(categories(column, keeps))) for keeps in (True, False))
    return kept > dropped


def lists(column: Any) -> Any:
    """Return lists of strings. A string is split at each `|`, and an empty item is left out."""
    pa, compute, column = library(), library(".compute"), arrow.whole(column)
    if not is_list(column):
        column = compute.split_pattern(texts(column), LIST_SEPARATOR)
    owners = np.repeat(np.arange(len(column)), _lengths(column))
    parts = compute.split_pattern(texts(column.flatten()), LIST_SEPARATOR)
    items = compute.utf8_trim_whitespace(parts.flatten())
    is_filled = compute.not_equal(items, "")
    owners = np.repeat(owners, _lengths(parts))[is_filled.to_numpy(zero_copy_only=False)]
    offsets = np.searchsorted(owners, np.arange(len(column) + 1))
    return pa.LargeListArray.from_arrays(offsets, items.filter(is_filled))


def listed_categories(column: Any, keeps_zeros: bool) -> Ragged:
    """Return the hashes of each cell's items."""
    found = lists(column)
    return Ragged(categories(found.flatten(), keeps_zeros), [found.offsets.to_numpy()])


def _lengths(column: Any) -> NDArray[Any]:
    lengths: NDArray[Any] = library(".compute").list_value_length(column).fill_null(0).to_numpy()
    return lengths


def _filled(column: Any) -> NDArray[np.float64]:
    return np.asarray(column.to_numpy(zero_copy_only=False), np.float64)


def _respelt(strings: Any, spellings: Mapping[str, str]) -> Any:
    """Replace whole strings, whatever their letter case."""
    compute = library(".compute")
    lower = compute.ascii_lower(strings)
    for old, new in spellings.items():
        if (is_old := compute.equal(lower, old)).true_count:
            strings = compute.if_else(is_old, new, strings)
    return strings


def _is_missing(text: str | None) -> bool:
    return text is None or text.strip().lower() in _numbers.MISSING or text == "NaT"


def _converted(strings: Any, convert: Callable[[str], float]) -> NDArray[np.float64]:
    cells, positions = arrow.distinct(strings)
    return np.take([np.nan if _is_missing(cell) else convert(cell) for cell in cells], positions)
