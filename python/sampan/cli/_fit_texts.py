"""Fits a `TextClassifier` to two columns of a table."""

import argparse
import contextlib
import itertools
import random
from collections import Counter
from collections.abc import Iterator
from typing import Any

from sampan import reader
from sampan._base import files
from sampan._errors import ArgumentValueError, Error, FormatError
from sampan._feed import arrow
from sampan._graph.display import printable
from sampan.cli import _tables, _verdict
from sampan.cli._label_column import SEPARATOR, Labels
from sampan.reader._columns import fold
from sampan.reader._rows import PARQUET_START
from sampan.tasks import TextClassifier, _cells

MAX_ROWS = 5_000_000  # they are all held in memory

Example = tuple[str, Any]  # a text, and its class or the sorted list of its classes


class _Column(list[str]):
    """Texts with a name, as in a data frame. The model keeps the name."""

    name: str


def read(options: argparse.Namespace, text: str, label: str) -> list[tuple[str, str]]:
    """Return the cells of the rows in a fixed random order, at most `--limit` of them."""
    if fold(text) == fold(label):
        raise ArgumentValueError(f"--text and --label are both {text!r}")
    rows, limit, generator = _filled_rows(options, text, label), options.limit, random.Random(0)
    too_many = FormatError(f"{options.file}: over {MAX_ROWS:,} rows; take fewer with --limit")
    if not (limit and limit <= MAX_ROWS) and _is_surely_too_long(options, [text, label]):
        raise too_many
    kept = list(itertools.islice(rows, min(limit or MAX_ROWS, MAX_ROWS)))
    for count, row in enumerate(rows, len(kept) + 1):
        if len(kept) != limit:
            raise too_many
        if (index := generator.randrange(count)) < len(kept):
            kept[index] = row
    generator.shuffle(kept)  # tables are often sorted by class, or alternate between classes
    return kept


def examples(
    rows: list[tuple[str, str]], labels: Labels, separator: str | None = None
) -> list[Example]:
    """Put classes in the place of the labels' cells."""
    classes = labels.classes(separator)
    found = [(text, classes[cell]) for text, cell in rows if cell in classes]
    if len(found) < len(rows):
        print(f"Rows left out for a missing number as their label: {len(rows) - len(found):,}")
    return found


def train(classifier: TextClassifier, rows: list[Example], column: str, unit: str) -> None:
    """Fit to nine rows of each ten, and report on the others."""
    held_out, training = rows[::10], [row for i, row in enumerate(rows) if i % 10]
    texts, labels = _Column(text for text, _ in training), [label for _, label in training]
    texts.name = column
    with _verdict.training(len(training), len(held_out), unit):
        classifier.fit(texts, labels)
    guesses = classifier.predict([text for text, _ in held_out])
    if isinstance(guesses, list):
        commonest: Any = list(Counter(map(tuple, labels)).most_common(1)[0][0])
    else:
        commonest, guesses = Counter(labels).most_common(1)[0][0], guesses.tolist()
    _verdict.on_classes([label for _, label in held_out], guesses, commonest)
    print(f"\n  {'predicted':15}{'actual':15}text")
    for i in random.Random(0).sample(range(len(held_out)), min(8, len(held_out))):
        text = printable(held_out[i][0])
        guess, label = map(_verdict.shown, (guesses[i], held_out[i][1]))
        print(f"  {guess:14.14} {label:14.14} {text if len(text) <= 66 else text[:63] + '...'}")


def _is_surely_too_long(options: argparse.Namespace, columns: list[str]) -> bool:
    """Count the filled rows by whole columns, which is much faster than reading each."""
    lines = rows = 0
    # Without pyarrow, or on any fault in the file, reading the rows decides.
    with contextlib.suppress(Error):
        with files.open_inflated(files.path_name("FILE", options.file)) as stream:
            if PARQUET_START.match(stream.peek(5)):
                return False
            while lines < MAX_ROWS and (block := stream.read(1 << 20)):
                lines += block.count(b"\n")
        if lines < MAX_ROWS:
            return False
        compute = _cells.library(".compute")
        reading = {name: getattr(options, name) for name in ("encoding", "quoted", "skip_lines")}
        for table in reader.table(options.file, columns, batch_size=1 << 14, **reading)():
            filled = [
                compute.not_equal(compute.utf8_trim_whitespace(cells), "")
                if arrow.is_text(cells)
                else compute.invert(cells.is_null(nan_is_null=True))
                for cells in table.columns
            ]
            if (rows := rows + (compute.sum(compute.and_(*filled)).as_py() or 0)) > MAX_ROWS:
                return True
    return False


def _filled_rows(options: argparse.Namespace, text: str, label: str) -> Iterator[tuple[str, str]]:
    def text_of(cell: Any, column: str) -> str:
        return _tables.tidy(_tables.text_of(cell, options.file, column))

    skipped = 0
    for first, second in filter(None, _tables.rows(options.file, [text, label], options)):
        if isinstance(second, list):
            second = SEPARATOR.join(text_of(item, label) for item in second) + SEPARATOR
        if all(row := (text_of(first, text), text_of(second, label))):
            yield row
        else:
            skipped += 1
    if skipped:
        print(f"Rows left out for having no text or no label: {skipped:,}")
