"""Texts and their classes, from two columns of the user's own table."""

import argparse
import itertools
import random
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from sampan._base import files
from sampan._errors import ArgumentValueError, FormatError
from sampan.cli._options import at_least
from sampan.cli._wordnet import MIN_DEFINITIONS, Definition
from sampan.reader import _rows
from sampan.text import _normalized

MAX_ROWS = 2_000_000  # they are all held in memory
MAX_CLASSES = 1000

_FLAGS = {
    "encoding=": "--encoding",
    "quoted=False": "--unquoted",
    "quoted=True": "--quoted",
    "skip_footer=1 or ": "",
    "skip_lines=[]": "--skip-lines none",
    "skip_lines=": "--skip-lines ",
}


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
    group.add_argument(
        "--encoding", metavar="NAME", help="if it is not UTF-8 and there is no byte-order mark"
    )
    group.add_argument(
        "--unquoted",
        dest="quoted",
        action="store_false",
        default=None,
        help="quotation marks are ordinary text, as in some TSV",
    )
    group.add_argument(
        "--quoted",
        action="store_true",
        default=None,
        help="quotation marks enclose cells, even where those look like rows",
    )
    group.add_argument(
        "--skip-lines",
        type=_line_numbers,
        metavar="N,N",
        help="lines that are not data, such as units or totals; or none",
    )


def _line_numbers(text: str) -> set[int]:
    return set() if text == "none" else set(map(at_least(1), text.split(",")))


def is_requested(options: argparse.Namespace) -> bool:
    """Say whether the options name a table, and refuse those that contradict each other."""
    if options.file is None:
        given = (options.text, options.label, options.encoding, options.quoted, options.skip_lines)
        if any(value is not None for value in given):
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
    labelled = _labelled_rows(options, [options.text or "text", column])
    rows = _sample(labelled, options.limit, options.file)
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


def _labelled_rows(options: argparse.Namespace, columns: list[str]) -> Iterator[tuple[str, str]]:
    if columns[0].casefold() == columns[1].casefold():
        raise ArgumentValueError(f"--text and --label are both {columns[0]!r}")
    skipped = 0
    for text, label in filter(None, cells(options.file, columns, options)):
        if text and label:
            yield text, label
        else:
            skipped += 1
    if skipped:
        print(f"Rows left out for having no text or no label: {skipped:,}")


def cells(path: Path | str, columns: list[str], options: argparse.Namespace) -> Iterator[list[str]]:
    """Yield the given columns of each row as text, or no cells for a line of bare delimiters."""
    files.check_encoding("--encoding", options.encoding)
    name = files.path_name("FILE", path)
    layout = _rows.Layout(
        options.encoding, None, True, options.quoted, options.skip_lines, None, True
    )
    try:
        with _rows.open_rows(name, columns, layout) as (rows, unit, _):
            for number, row in rows:
                for column, cell in zip(columns, row, strict=False):
                    if isinstance(cell, list | dict | bytes):
                        raise FormatError(
                            f"{path}, {unit} {number}: column {column!r} holds "
                            f"{type(cell).__name__} values; expected a text or a number"
                        )
                # NaN, which differs from itself, is how pandas writes an empty cell.
                yield [tidy(str(cell)) if cell is not None and cell == cell else "" for cell in row]
    except FormatError as error:
        raise FormatError(_in_flags(str(error))) from None


def tidy(text: str) -> str:
    """Return text with single spaces and composed accents."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def _in_flags(message: str) -> str:
    """Give the cures that `reader.table` offers in the command's own terms."""
    message = re.sub(
        r"(?<=skip_lines)=\[(\d[\d, ]*)\]", lambda found: "=" + found[1].replace(" ", ""), message
    )
    for option, flag in _FLAGS.items():
        message = message.replace(option, flag)
    return message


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
    key = _normalized(label).casefold()
    return re.sub(r"^(-?\d+)[.,]0$", r"\1", key).removesuffix(".") or key
