"""A table as Arrow tables of whole columns, which hold what `Source.rows` gives."""

import contextlib
import itertools
import os
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from sampan._base import files, unicode
from sampan._base.extras import require
from sampan._errors import DataError, FormatError
from sampan._feed import arrow
from sampan.reader import _blocks, _columns, _numbers, _rows, _typed_tables
from sampan.reader._blocks import UnusualError
from sampan.reader._source import Source

_WHO = "table with batch_size"
_TYPES = {int: "int64", float: "float64"}


def batches(source: Source, size: int, missing: Any) -> Iterator[Any]:
    """Yield tables of `size` rows; the last may have fewer. `missing` fills the numbers' gaps."""
    pa = require("pyarrow", "tables", _WHO)
    names, done = list(map(str, source.columns)), 0

    def table(arrays: list[Any]) -> Any:
        for i, kind in source.kinds.items() if missing is not None else ():
            if arrays[i].null_count:
                arrays[i] = arrays[i].fill_null(kind(missing))
        try:
            return pa.table(arrays, names)
        except UnicodeEncodeError as error:
            raise FormatError(
                f"{source.path}: the column's name {error.object!a:.80} holds a lone surrogate, "
                "but must be valid Unicode"
            ) from None

    try:
        for part in _resized(map(table, _whole_columns(source)), size):
            yield part
            done += len(part)
        return
    except UnusualError:
        pass
    # Starting again keeps one definition of what is accepted, and gives a fault its line.
    rows = itertools.islice(source.rows(None), done, None)
    while block := list(itertools.islice(rows, size)):
        yield table([_array(source, i, cells) for i, cells in enumerate(zip(*block, strict=True))])


def numbers(column: Any, kind: type, mark: str | None, assume_point: bool) -> Any:
    """Return what `_numbers.number` does for each cell. A ValueError quotes a bad cell."""
    pa, compute = require("pyarrow", "tables", _WHO), require("pyarrow.compute", "tables", _WHO)
    column, target = arrow.whole(column), _TYPES[kind]
    if pa.types.is_floating(column.type):
        is_nan = compute.is_nan(column := column.cast(pa.float64()))
        column = compute.if_else(is_nan, None, column) if is_nan.true_count else column
    if column.type == pa.type_for_alias(target):
        return column
    with contextlib.suppress(pa.ArrowException):
        if not arrow.is_text(column):
            if pa.types.is_primitive(column.type) and not pa.types.is_temporal(column.type):
                return column.cast(target, safe=kind is int)
        elif (plain := _plain_numbers(column, kind, mark, assume_point)) is not None:
            return plain
    cells, positions = (
        (column.to_pylist(), None) if column.type.num_fields else arrow.distinct(column)
    )
    values = []
    for cell in cells:
        try:
            values.append(value := _numbers.number(cell, kind, mark, assume_point))
            if kind is int and not -(2**63) <= (value or 0) < 2**63:
                raise ValueError("does not fit in 64 bits")
        except ValueError as error:
            raise ValueError(f"{_columns.shown(cell)} {error}") from None
    result = pa.array(values, target)
    return result if positions is None else result.take(positions)


def _allows_point(mark: str | None, assume_point: bool) -> bool:
    return mark == "." or (mark is None and assume_point)


def _plain_numbers(column: Any, kind: type, mark: str | None, assume_point: bool) -> Any:
    """Convert with Arrow if each cell is a gap, or is written as Python would; else return None."""
    pa, compute = require("pyarrow", "tables", _WHO), require("pyarrow.compute", "tables", _WHO)
    data = arrow.bytes_of(column)[0]
    if b"." in data and not _allows_point(mark, assume_point):
        return None
    if mark == "," and b"," in data:
        column = compute.replace_substring(column, ",", ".")
    is_gap = compute.equal(compute.binary_length(column), 0)
    has_dash = b"-" in data and compute.equal(column, "-").true_count
    if has_dash or data.translate(None, b"0123456789+-.,eE"):
        is_gap = compute.is_in(compute.ascii_lower(column), pa.array(sorted(_numbers.MISSING)))
        filled = arrow.bytes_of(column.filter(compute.invert(is_gap)))[0]
        if filled.translate(None, b"0123456789+-.eE"):  # Arrow also takes such things as 0x10
            return None
    if is_gap.true_count:
        column = compute.if_else(is_gap, None, column)
    return column.cast(_TYPES[kind])


def _whole_columns(source: Source) -> Iterator[list[Any]]:
    """Yield the arrays of some rows at a time, for as long as nothing needs a look at its row."""
    path, wanted, layout = source.path, source.columns, source.layout
    if layout.skip_footer or not os.path.isfile(path):  # a pipe can be read only once
        raise UnusualError
    try:
        styles, outline = source.styles(), _rows.outline(path, wanted, layout)
    except FormatError:  # looking ahead may have passed an earlier fault
        raise UnusualError from None
    with files.open_inflated(path) as stream:
        if outline.format == "parquet":
            parts = _typed_tables.parquet_columns(stream, path, wanted)
        elif outline.width:
            types = ["string"] * len(wanted)
            for i, (kind, mark, assume_point) in styles.items():
                if kind is int or _allows_point(mark, assume_point):
                    types[i] = _TYPES[kind]
            parts = _blocks.columns(stream, outline, wanted, layout, types)
        else:
            raise UnusualError
        for arrays in parts:
            for i, column in enumerate(arrays):
                if i not in styles:
                    arrays[i] = composed(column) if source.normalize else column
                    continue
                try:
                    arrays[i] = numbers(column, *styles[i])
                except ValueError:
                    raise UnusualError from None
                if arrays[i].null_count and not layout.lenient:
                    raise UnusualError
            yield arrays


def composed(column: Any) -> Any:
    """Return a column with its strings, if it has any, in NFC."""
    if not arrow.is_text(plain := arrow.whole(column)):
        return column
    data = arrow.bytes_of(plain)[0]
    is_latin = np.frombuffer(data, np.uint8).max(initial=0) < 0xCC  # accents start at U+0300
    if is_latin or unicodedata.is_normalized("NFC", data.decode()):
        return column
    texts, positions = arrow.distinct(plain)
    changed = [text and unicode.normalize("NFC", text) for text in texts]
    return arrow.from_cells(changed).take(positions).cast(column.type)


def _resized(tables: Iterable[Any], size: int) -> Iterator[Any]:
    pa = require("pyarrow", "tables", _WHO)
    held: list[Any] = []
    count = 0
    for table in tables:
        held.append(table)
        if (count := count + len(table)) >= size:
            table, end = pa.concat_tables(held), count - count % size
            yield from (table.slice(start, size).combine_chunks() for start in range(0, end, size))
            held, count = [table.slice(end)], count - end
    if count:
        yield pa.concat_tables(held).combine_chunks()


def _array(source: Source, position: int, cells: tuple[Any, ...]) -> Any:
    try:
        if kind := source.kinds.get(position):
            return require("pyarrow", "tables", _WHO).array(cells, _TYPES[kind])
        return arrow.from_cells(cells)
    except (OverflowError, DataError) as error:
        cause = error if isinstance(error, DataError) else "a number does not fit in 64 bits"
        raise FormatError(f"{source.path}, column {source.columns[position]!r}: {cause}") from None
