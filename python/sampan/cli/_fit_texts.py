"""Fits a `TextClassifier` to two columns of a table."""

import argparse
import itertools
import random
from collections import Counter
from collections.abc import Iterator
from typing import Any

from sampan._errors import ArgumentValueError, FormatError
from sampan._graph.display import printable
from sampan.cli import _tables, _verdict
from sampan.cli._label_column import SEPARATOR, Labels
from sampan.reader._columns import fold
from sampan.tasks import TextClassifier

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
    kept = list(itertools.islice(rows, min(limit or MAX_ROWS, MAX_ROWS)))
    for count, row in enumerate(rows, len(kept) + 1):
        if len(kept) != limit:
            raise FormatError(f"{options.file}: over {MAX_ROWS:,} rows; take fewer with --limit")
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
