"""Train a model to predict one column of a table, and report on a tenth that it has not seen.

With one --text column, it classifies those texts. Otherwise it learns from all other columns.
"""

import argparse
import itertools
import shlex
import sys
import warnings
from pathlib import Path

from sampan._errors import ArgumentValueError, FormatError
from sampan._graph.display import printable
from sampan.cli import _fit_table, _fit_texts, _output, _tables, _texts
from sampan.cli._label_column import LEAST_ROWS, Labels
from sampan.cli._options import at_least
from sampan.reader import _columns
from sampan.tasks import TextClassifier, _cells
from sampan.tasks._estimator import Estimator
from sampan.tasks._table_file import input_names
from sampan.text import tokenize

__all__: list[str] = []

PROSE_WORDS = 4  # on average, in a column that counts as text unasked


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options of `sampan fit`."""
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="a CSV, TSV, JSON Lines or Parquet table"
    )
    parser.add_argument("--label", required=True, metavar="COLUMN", help="what to predict")
    parser.add_argument("--output", required=True, type=Path, metavar="MODEL", help="where to save")
    _output.add_force(parser)
    inputs = parser.add_argument_group("inputs; each may be repeated")
    for flag, meaning in (
        ("--text", "a column of free text. Alone, these columns are the only inputs"),
        ("--column", "learn from this column and those of --text, and not from all"),
        ("--ignore", "learn from all columns but this one"),
        ("--categorical", "a column whose numbers are codes, not quantities"),
    ):
        inputs.add_argument(flag, action="append", default=[], metavar="COLUMN", help=meaning)
    training = parser.add_argument_group("training")
    training.add_argument("--encoder", metavar="NAME", help="a pretrained encoder to fine-tune")
    training.add_argument(
        "--task", choices=["classify", "regress"], help="(default: as the labels suggest)"
    )
    training.add_argument(
        "--separator",
        metavar="MARK",
        help="between the classes of a row that has several, or '' for none (default: | if found)",
    )
    training.add_argument("--class-weight", choices=["balanced"], help="weigh all classes alike")
    training.add_argument("--epochs", type=at_least(1), metavar="N", help="(default: by the size)")
    training.add_argument("--seed", type=at_least(0), default=1, metavar="N", help="(default: 1)")
    training.add_argument(
        "--limit", type=at_least(LEAST_ROWS), metavar="N", help="use only N texts, drawn at random"
    )
    layout = parser.add_argument_group("the file's format")
    _tables.add_format_arguments(layout)
    _tables.add_styles(layout)


def run(options: argparse.Namespace) -> None:
    """Read the data, train, test and save."""
    _output.require_free(options, options.file)
    given = options.file
    with _texts.rereadable(str(given)) as path, _tables.in_flags(), warnings.catch_warnings():
        options.file, warnings.showwarning = path, _show_warning
        estimator = _fit(options)
    _output.require_free(options, given)  # training takes long enough for a file to appear
    estimator.save(options.output)
    announce(options.output)


def announce(path: Path) -> None:
    """Say how to use the saved model."""
    print(f"\nSaved the model. To use it: sampan predict {printable(shlex.quote(str(path)))} FILE")


def _show_warning(message: object, *place: object, **more: object) -> None:
    print(f"sampan fit: {printable(_tables.with_flags(message))}", file=sys.stderr)


def _fit(options: argparse.Namespace) -> Estimator:
    columns, text = _inputs(options)
    task = options.task or ("classify" if options.encoder else None)
    if options.encoder and (columns != text or len(text) != 1 or task != "classify"):
        raise ArgumentValueError("--encoder classifies one column of texts; name it with --text")
    if columns == text and len(text) == 1 and task != "regress":
        rows = _fit_texts.read(options, text[0], options.label)
        labels = Labels.of_rows(options.file, options.label, rows)
        if task or not labels.are_quantities(of_texts=True):
            classifier = TextClassifier(
                options.encoder, options.class_weight, options.epochs, seed=options.seed
            )
            examples = _fit_texts.examples(rows, labels, options.separator)
            _fit_texts.train(classifier, examples, text[0], "rows")
            return classifier
    return _fit_table.fit(options, columns, text, task)


def _inputs(options: argparse.Namespace) -> tuple[list[str], list[str]]:
    """Return the columns to learn from, and those of them that are text."""
    if options.column and options.ignore:
        raise ArgumentValueError("give either --column or --ignore, not both")
    named = [*options.text, *options.column, *options.categorical]
    for name in (name for name in named if _columns.fold(name) == _columns.fold(options.label)):
        raise ArgumentValueError(f"--label and an input are both {name!r}")
    for flag, names, others in (
        ("ignore", options.ignore, named),
        ("categorical", options.categorical, options.text),
    ):
        for name in (name for name in names if _columns.fold(name) in map(_columns.fold, others)):
            raise ArgumentValueError(f"--{flag} and another option both name {name!r}")
    text = list(dict.fromkeys(options.text))
    if options.column or (text and not (options.ignore or options.categorical)):
        columns = list(dict.fromkeys(named))
    else:
        reading = _tables.reading_options(options)
        columns = input_names(options.file, [options.label, *options.ignore], **reading)
    if not columns:
        raise FormatError(f"{options.file}: has no column to learn {options.label!r} from")
    _cells.check_width(options.file, len(columns))
    return columns, text or _prose(options, columns)


def _prose(options: argparse.Namespace, columns: list[str]) -> list[str]:
    """Return the columns whose first cells are mostly different, and have several words."""
    rows = filter(None, _tables.rows(options.file, [*columns, options.label], options))
    coded = set(map(_columns.fold, options.categorical))
    found = []
    for name, cells in zip(columns, zip(*itertools.islice(rows, 200), strict=True), strict=False):
        texts = [cell[:200] for cell in cells if isinstance(cell, str) and cell and "|" not in cell]
        words = sum(word.isalpha() for one in texts for word in tokenize(one))
        is_prose = words >= PROSE_WORDS * len(texts) and 2 * len(set(texts)) > len(texts)
        is_spaced = sum(" " in one or not one.isascii() for one in texts) * 2 > len(texts)
        if ((is_prose and is_spaced) or _columns.fold(name) == "text") and (
            _columns.fold(name) not in coded
        ):
            found.append(name)
    return found
