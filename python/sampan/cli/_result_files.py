"""Rows of results as CSV, JSON Lines or Parquet. A file appears whole or not at all."""

import argparse
import codecs
import contextlib
import csv
import io
import json
import math
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

from sampan._base import files
from sampan._base.extras import require
from sampan._errors import ArgumentValueError, FormatError, without_controls
from sampan._feed import arrow
from sampan.cli import _output

Columns = dict[str, Any]  # lists, or for Parquet also Arrow arrays
Writer = Callable[[IO[bytes], Iterable[Columns]], None]


def write(
    options: argparse.Namespace,
    writers: dict[str, Writer],
    inputs: list[str],
    blocks: Iterable[Any],
) -> None:
    """Write the blocks to `--output` with the writer of its suffix."""
    if (writer := writers.get(options.output.suffix.lower())) is None:
        raise ArgumentValueError(f"--output must end in one of {', '.join(writers)}")
    _output.require_free(options, *inputs)
    with files.replacing(str(options.output)) as stream:
        writer(stream, blocks)
        _output.require_free(options, *inputs)  # one may have appeared meanwhile


def flat(value: Any) -> str:
    """Return a cell's text. The items of a list stand between bars, and anything deeper is JSON."""
    if isinstance(value, list) and not any(isinstance(item, list | dict) for item in value):
        return "|".join(map(flat, value))
    return _json(value) if isinstance(value, list | dict) else "" if value is None else str(value)


def to_csv(
    stream: IO[bytes], blocks: Iterable[Columns], delimiter: str = ",", marked: bool = False
) -> None:
    """Write UTF-8 that no spreadsheet takes for a formula, after a byte-order mark if `marked`."""
    if marked:
        stream.write(codecs.BOM_UTF8)
    for number, block in enumerate(blocks):
        rows = [tuple(block)] * (number == 0) + list(zip(*block.values(), strict=True))
        csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator="\n").writerows(
            [_output.inert(without_controls(flat(value))) for value in row] for row in rows
        )
        stream.write(text.getvalue().encode(errors="backslashreplace"))


def to_json_lines(stream: IO[bytes], blocks: Iterable[Columns]) -> None:
    """Write an object on each line."""
    for block in blocks:
        rows = (dict(zip(block, row, strict=True)) for row in zip(*block.values(), strict=True))
        stream.write("".join(f"{_json(row)}\n" for row in rows).encode(errors="backslashreplace"))


def to_parquet(stream: IO[bytes], blocks: Iterable[Columns]) -> None:
    """Write once all blocks are known: one of gaps or empty lists does not tell a column's type."""
    pa, parquet = (require(name, "tables", "Parquet") for name in ("pyarrow", "pyarrow.parquet"))
    with tempfile.TemporaryFile() as spool:
        schemas = []
        for block in blocks:
            table = pa.table({name: _array(pa, cells) for name, cells in block.items()})
            pickle.dump(table, spool)
            schemas.append(table.schema)
        spool.seek(0)
        with _one_type(pa):
            schema = pa.unify_schemas(schemas, promote_options="permissive")
            with parquet.ParquetWriter(stream, schema) as writer:
                for _ in schemas:
                    writer.write_table(pickle.load(spool).cast(schema))


def _array(pa: Any, cells: Any) -> Any:
    return cells if arrow.is_array(cells) else arrow.from_cells(cells)


@contextlib.contextmanager
def _one_type(pa: Any) -> Iterator[None]:
    try:
        yield
    except pa.ArrowException as error:
        raise FormatError(
            f"Parquet needs one type in each column ({error}); write .jsonl"
        ) from None


def _json(value: Any) -> str:
    """Escape what would steer a terminal, or end a line for some readers."""
    text = json.dumps(_finite(value), ensure_ascii=False, default=str)
    return text if text == without_controls(text) else json.dumps(_finite(value), default=str)


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
