"""Fits a `TableClassifier` or a `TableRegressor` to a file of any size."""

import argparse
import functools
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from sampan._errors import ArgumentValueError, DataError, FormatError
from sampan._feed import arrow
from sampan._graph.display import printable
from sampan.cli import _tables, _verdict
from sampan.cli._label_column import LEAST_ROWS, SEPARATOR, Labels
from sampan.tasks import TableClassifier, TableRegressor, _cells
from sampan.tasks._table_file import TableFile

MOST_HELD_OUT = 100_000  # rows, which are held in memory

_MOST_COUNTED = 20_000  # different labels; so many are quantities, or sets of classes


def fit(
    options: argparse.Namespace, columns: list[str], text: list[str], task: str | None
) -> TableClassifier | TableRegressor:
    """Fit to nine rows of each ten, or to more of a large file, and report on the others."""
    if options.limit:
        raise ArgumentValueError("--limit is for one column of texts; a table may have any size")
    verbatim = [*text, *options.categorical, options.label]
    file = TableFile(
        options.file, options.label, columns, verbatim, **_tables.reading_options(options)
    )
    label, (counts, total) = file.names[-1], _count_labels(file, options, _MOST_COUNTED)
    labels = Labels(options.file, label, counts)
    settings = {"text": text or None, "categorical": options.categorical or None}
    settings |= {"epochs": options.epochs, "seed": options.seed}
    settings |= {"decimal": options.decimal, "date_order": options.date_order}
    estimator: TableClassifier | TableRegressor
    if (task or ("regress" if labels.are_quantities(False) else "classify")) == "regress":
        for flag in (f for f in ("class_weight", "separator") if getattr(options, f) is not None):
            raise ArgumentValueError(f"--{flag.replace('_', '-')} needs --task classify")
        classes = None
        if not labels.unit:
            file.kinds[label] = "number"
        estimator = TableRegressor(**settings)  # type: ignore[arg-type]
    else:
        if counts.total() < total and labels.separator(options.separator):
            counts, _ = _count_labels(file, options, total)
            labels = Labels(options.file, label, counts)
        classes = labels.classes(options.separator)
        estimator = TableClassifier(class_weight=options.class_weight, **settings)  # type: ignore[arg-type]
    if task is None and (classes is None or all(type(c) is int for c in classes.values())):
        kind, other = ("quantities", "classify") if classes is None else ("classes", "regress")
        print(f"The labels are taken for {kind}; if that is wrong, pass --task {other}")

    step = max(10, math.ceil(total / MOST_HELD_OUT))
    parts = functools.partial(_parts, file, classes, step, options.decimal)
    held_out, rows = [], 0
    for training, held in parts():
        held_out.append(held)
        rows += len(training)
    held = _cells.concatenated("fit", held_out)
    if left_out := total - rows - len(held):
        print(f"Rows left out for having no label: {left_out:,}")
    if rows + len(held) < LEAST_ROWS:
        raise FormatError(
            f"{options.file}: found {rows + len(held)} rows to learn from, expected at least "
            f"{LEAST_ROWS}"
        )
    with _verdict.training(rows, len(held)):
        estimator.fit(lambda: (training for training, _ in parts()), label)
    kinds: dict[str, list[str]] = {}
    for column in estimator._fitted().features.columns:
        kinds.setdefault(column.kind, []).append(column.name)
    for kind, names in kinds.items():
        more = f" and {len(names) - 12:,} more" * (len(names) > 12)
        print(printable(f"Read as a {kind}: {', '.join(names[:12])}{more}"))
    predicted, expected = estimator.predict(held.drop_columns(label)), held[label]
    if classes is None:
        _verdict.on_quantities(expected.to_numpy(), predicted, estimator._fitted().labels.mean)
        return estimator
    shares: Counter[str] = Counter()
    for cell, name in classes.items():
        shares[repr(name)] += counts[cell]
    commonest = max(classes.values(), key=lambda name: shares[repr(name)])
    guesses = predicted if isinstance(predicted, list) else predicted.tolist()
    _verdict.on_classes(expected.to_pylist(), guesses, commonest)
    return estimator


def _label_texts(column: Any) -> tuple[list[str], Any]:
    """Return the different labels as text, and each row's position among them."""
    if _cells.is_list(column := arrow.whole(column)):
        compute, pa = _cells.library(".compute"), _cells.library()
        lists = _cells.lists(column).cast(pa.list_(pa.string()))
        joined = compute.binary_join_element_wise(
            compute.binary_join(lists, SEPARATOR), "", SEPARATOR
        )
        column = compute.if_else(column.is_null(), None, joined)
    return arrow.distinct(_cells.texts(column))


def _count_labels(
    file: TableFile, options: argparse.Namespace, most: int
) -> tuple[Counter[str], int]:
    counts: Counter[str] = Counter()
    total = 0
    for table in file():
        total += len(table)
        if len(counts) < most:
            try:
                cells, positions = _label_texts(table[file.names[-1]])
            except ValueError as error:
                raise FormatError(f"{options.file}, column {options.label!r}: {error}") from None
            counts.update(dict(zip(cells, np.bincount(positions).tolist(), strict=True)))
    if not total:
        raise FormatError(f"{options.file}: has no rows below its header")
    return counts, total


def _parts(
    file: TableFile, classes: dict[str, Any] | None, step: int, decimal: str | None
) -> Iterator[tuple[Any, Any]]:
    """Yield the rows to train on and those held out, of the rows that have a label."""
    random, label = np.random.default_rng(0), file.names[-1]
    for table in file():
        if classes is not None:
            cells, positions = _label_texts(table[label])
            kind = _cells.library().array(list(classes.values())).type
            found = _cells.library().array(list(map(classes.get, cells)), kind).take(positions)
            table = table.set_column(table.num_columns - 1, label, found)
        elif arrow.is_text(table[label]):
            try:
                found = _cells.library().array(
                    _cells.quantities(table[label], decimal), from_pandas=True
                )
            except ValueError as error:
                raise DataError(f"in the column {label!r}, {error}") from None
            table = table.set_column(table.num_columns - 1, label, found)
        table = table.filter(table[label].is_valid())
        is_held = random.permutation(len(table)) % step == 0
        yield table.filter(~is_held), table.filter(is_held)
