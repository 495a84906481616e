"""Run a task's model on each text or row of a file.

Without --output, each line has the result, the text if there is one, and the kept columns, between
tabs. A classifier's result is the likeliest class and its probability.
"""

import argparse
import codecs
import functools
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from sampan import reader, tasks
from sampan._base import files
from sampan._errors import ArgumentValueError, FormatError
from sampan._model import Model
from sampan.cli import _output, _result_files, _tables, _texts
from sampan.cli._options import at_least
from sampan.cli._result_files import Columns, Writer, flat
from sampan.tasks import _cells
from sampan.tasks._estimator import Estimator, Record

__all__: list[str] = []

_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class _Block(NamedTuple):
    results: Columns
    texts: Columns  # the one input column, unless the model reads whole rows
    kept: Columns


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options of `sampan predict`."""
    parser.add_argument("model", metavar="MODEL", help="as `sampan fit` or an estimator saved it")
    _texts.add_arguments(parser, "as in training")
    _tables.add_styles(parser)
    parser.add_argument("--top", type=at_least(1), metavar="K", help="the K best classes or items")
    parser.add_argument(
        "--output", type=Path, metavar="FILE", help="a .csv, .tsv, .jsonl or .parquet file to write"
    )
    _output.add_force(parser)


def run(options: argparse.Namespace) -> None:
    """Give a row for each row of the file."""
    estimator = tasks._estimator_in(Model.load(options.model), options.model)
    if estimator is None:
        raise FormatError(
            f"{options.model}: holds a model that is no task's; run an encoder with "
            "`sampan embed`, and other models with sampan.Model.load(path).predict in Python"
        )
    options.keep = list(dict.fromkeys(options.keep))
    reads_rows = isinstance(estimator, tasks.TableClassifier | tasks.TableRegressor)
    inputs = [options.model, options.file]
    with _texts.rereadable(options.file) as options.file:
        blocks = (_from_table if reads_rows else _from_texts)(estimator, options)
        if options.output:
            _result_files.write(options, _writers(options), inputs, map(_merged, blocks))
        else:
            _print(blocks)


def _writers(options: argparse.Namespace) -> dict[str, Writer]:
    """Excel reads UTF-8 only after a byte-order mark, which other readers may not expect."""
    files.check_encoding("--encoding", options.encoding)
    with files.open_inflated(options.file) as stream:
        marked = stream.read(3).startswith(_BYTE_ORDER_MARKS)
    marked |= codecs.lookup(options.encoding or "utf-8").name != "utf-8"
    return {
        ".csv": functools.partial(_result_files.to_csv, marked=marked),
        ".tsv": functools.partial(_result_files.to_csv, delimiter="\t", marked=marked),
        ".jsonl": _result_files.to_json_lines,
        ".ndjson": _result_files.to_json_lines,
        ".parquet": _result_files.to_parquet,
    }


def _print(blocks: Iterator[_Block]) -> None:
    for results, texts, kept in blocks:
        shown = [[_rounded(value, name) for value in cells] for name, cells in results.items()]
        shown += [list(map(_tables.tidy, cells)) for cells in texts.values()]
        for row in zip(*shown, *kept.values(), strict=True):
            print("\t".join(_output.cell(flat(value)) for value in row))


def _from_texts(estimator: Estimator, options: argparse.Namespace) -> Iterator[_Block]:
    (name,) = estimator.input_columns_
    fields = list(_spread(estimator.predict_records([""], options.top)[0]))
    for rows in _texts.read(options, name):
        texts = [row.text for row in rows]
        found = iter(estimator.predict_records(filter(str.strip, texts), options.top))
        # An empty cell keeps its row, so that the output lines up with the table.
        records = [_spread(next(found)) if text.strip() else {} for text in texts]
        results = {field: [record.get(field) for record in records] for field in fields}
        kept = {column: [row.kept[i] for row in rows] for i, column in enumerate(options.keep)}
        yield _Block(results, {options.text or name: texts}, kept)


def _from_table(estimator: Any, options: argparse.Namespace) -> Iterator[_Block]:
    kinds, reading = estimator.input_columns_, _tables.reading_options(options)
    if options.text or options.lines:
        raise ArgumentValueError(
            f"--text and --lines are for texts, but this model reads the columns {list(kinds)}"
        )
    estimator.decimal = options.decimal or estimator.decimal
    estimator.date_order = options.date_order or estimator.date_order
    columns, found, empty = [*kinds, *options.keep], False, 0
    path = options.file
    with _tables.in_flags():
        tables = estimator._rows_of(path, **reading)
        # A kept column may be an input too, and must stay as it is written.
        written = reader.table(
            path, columns, missing=None, normalize=False, blank_rows=True, **reading
        )()
        for table in tables():
            records = list(map(_spread, estimator._records(table, options.top)))
            rows = list(itertools.islice(written, len(table))) if options.keep else []
            kept = {
                name: [row[i] for row in rows] for i, name in enumerate(options.keep, len(kinds))
            }
            yield _Block({field: [one[field] for one in records] for field in records[0]}, {}, kept)
            found = True
            empty += len(table) - int(_cells.filled_rows(table).sum())
        if not found:
            raise FormatError(f"{path}: has no rows below its header")
    # A spreadsheet leaves such lines behind, but pandas writes a real row of gaps in the same way.
    if empty:
        print(
            f"sampan predict: every input is empty in {empty:,} of the rows, as in a line of bare "
            "delimiters; each got the result for missing values",
            file=sys.stderr,
        )


def _spread(record: Record) -> Record:
    """Give the best classes columns of their own: `label_2` and `score_2` for the second."""
    best = record.pop("top", [])
    first = 1 if isinstance(record.get("label"), list) else 2
    for rank, entry in enumerate(best[first - 1 :], first):
        record |= {f"{name}_{rank}": value for name, value in entry.items()}
    return record


def _merged(block: _Block) -> Columns:
    """Where a copied column has a result's name, that of the result begins with `predicted_`."""
    columns = block.kept | {name: x for name, x in block.texts.items() if name not in block.kept}
    for name, cells in block.results.items():
        while name.casefold() in map(str.casefold, columns):
            name = f"predicted_{name}"
        columns[name] = cells
    return columns


def _rounded(value: Any, field: str) -> Any:
    if isinstance(value, list):
        return [_rounded(item, field) for item in value]
    if not isinstance(value, float):
        return value
    return f"{value:.3f}" if field.startswith("score") else f"{value:.8g}"
