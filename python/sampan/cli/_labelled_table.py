"""Texts and their classes, from two columns of the user's own table."""

import argparse
import itertools
import random
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from sampan import reader
from sampan._errors import ArgumentValueError, FormatError
from sampan.cli._wordnet import MIN_DEFINITIONS, Definition

MAX_ROWS = 2_000_000  # they are all held in memory
MAX_CLASSES = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options that name a table."""
    group = parser.add_argument_group("your own data")
    group.add_argument(
        "file", nargs="?", type=Path, metavar="FILE", help="a CSV, TSV, JSON Lines or Parquet table"
    )
    group.add_argument("--text", metavar="COLUMN", help="the column of texts (default: text)")
    group.add_argument("--label", metavar="COLUMN", help="the column of classes (default: label)")
    add_format_arguments(group)


def add_format_arguments(group: argparse._ActionsContainer) -> None:
    """Declare the options that `cells` reads."""
    group.add_argument("--encoding", metavar="NAME", help="if not Unicode or Windows-1252")
    group.add_argument(
        "--unquoted", action="store_true", help="quotation marks are ordinary text, as in some TSV"
    )


def is_requested(options: argparse.Namespace) -> bool:
    """Say whether the options name a table, and refuse those that contradict each other."""
    if options.file is None:
        if options.text or options.label or options.encoding or options.unquoted:
            raise ArgumentValueError("name the table, as in: sampan demo FILE --text A --label B")
        return False
    if options.wordnet:
        raise ArgumentValueError("give either FILE or --wordnet, not both")
    if options.output.exists() and options.output.samefile(options.file):
        raise ArgumentValueError(f"--output would overwrite the table, {options.file}")
    return True


def load(options: argparse.Namespace) -> tuple[list[Definition], list[str]]:
    """Return the rows in a fixed random order (at most `--limit`), and the classes' names."""
    column = options.label or "label"
    rows = _sample(_rows(options, [options.text or "text", column]), options.limit, options.file)
    if len(rows) < MIN_DEFINITIONS:
        raise FormatError(
            f"{options.file}: found {len(rows)} rows with a text and a label, "
            f"expected at least {MIN_DEFINITIONS}"
        )
    spellings: dict[str, list[str]] = {}
    for label, _ in Counter(label for _, label in rows).most_common():
        spellings.setdefault(_class_key(label), []).append(label)
    most = min(MAX_CLASSES, len(rows) // 2)
    if not 2 <= len(spellings) <= most:
        raise FormatError(
            f"{options.file}: column {column!r} has {len(spellings):,} different values in "
            f"{len(rows):,} rows; --label needs a column of 2 to {most:,} classes"
        )
    classes = [spellings[key] for key in sorted(spellings)]
    for labels in classes:
        if len(labels) > 1:
            print(f"Counted as one class: {', '.join(map(repr, labels))}")
    ids = {label: index for index, labels in enumerate(classes) for label in labels}
    return [Definition(text, ids[label]) for text, label in rows], [c[0] for c in classes]


def _rows(options: argparse.Namespace, columns: list[str]) -> Iterator[tuple[str, str]]:
    if columns[0].casefold() == columns[1].casefold():
        raise ArgumentValueError(f"--text and --label are both {columns[0]!r}")
    skipped = 0
    for text, label in cells(options.file, columns, options):
        if text and label:
            yield text, label
        else:
            skipped += 1
    if skipped:
        print(f"Rows left out for having no text or no label: {skipped:,}")


def cells(path: Path | str, columns: list[str], options: argparse.Namespace) -> Iterator[list[str]]:
    """Yield the given columns of each row as text, with single spaces."""
    table = reader.table(
        path, columns, missing="", encoding=options.encoding, quoted=not options.unquoted
    )
    try:
        for number, row in enumerate(table(), 1):
            for column, cell in zip(columns, row, strict=True):
                if isinstance(cell, list | dict | bytes):
                    raise FormatError(
                        f"{path}, row {number}: column {column!r} holds "
                        f"{type(cell).__name__} values; expected a text or a number"
                    )
            # NaN, which differs from itself, is how pandas writes an empty cell.
            yield [" ".join(str(cell).split()) if cell == cell else "" for cell in row]
    except FormatError as error:  # give the cures in the command's own terms
        message = re.sub(r", or pass skip_footer.*", "", str(error))
        raise FormatError(message.replace("quoted=False", "--unquoted")) from None


def _sample(
    rows: Iterator[tuple[str, str]], limit: int | None, path: Path
) -> list[tuple[str, str]]:
    generator = random.Random(0)
    kept = list(itertools.islice(rows, min(limit or MAX_ROWS, MAX_ROWS)))
    for count, row in enumerate(rows, len(kept) + 1):
        if len(kept) != limit:
            raise FormatError(f"{path}: over {MAX_ROWS:,} rows; take fewer with --limit")
        if (index := generator.randrange(count)) < len(kept):
            kept[index] = row
    generator.shuffle(kept)  # tables are often sorted by class, or alternate between classes
    return kept


def _class_key(label: str) -> str:
    """Return the same for "Spam", "spam" and "spam.", and for "1" and "1.0"."""
    key = unicodedata.normalize("NFKC", label).casefold()
    return re.sub(r"^(-?\d+)[.,]0$", r"\1", key).removesuffix(".") or key
