"""Train a text classifier on WordNet's noun definitions, or on your own table.

It learns to sort definitions into 26 classes, such as animal, food and feeling. Given a FILE, it
learns the classes of its texts instead, as `sampan fit` does. Every tenth text is held out to test
it.
"""

import argparse
from pathlib import Path

from sampan._base import files
from sampan._errors import ArgumentValueError
from sampan._formats import model_file
from sampan._graph.display import printable
from sampan.cli import _fit_texts, _tables, _wordnet, fit
from sampan.cli._fit_texts import Example
from sampan.cli._label_column import Labels
from sampan.cli._options import at_least
from sampan.cli._output import require_writable
from sampan.tasks import TextClassifier

__all__: list[str] = []


def load(options: argparse.Namespace) -> list[Example]:
    """Return the labelled texts."""
    if options.file is not None:
        if options.wordnet:
            raise ArgumentValueError("give either FILE or --wordnet, not both")
        if options.output.exists() and options.output.samefile(options.file):
            raise ArgumentValueError(f"--output would overwrite the table, {options.file}")
        text, label = options.text or "text", options.label or "label"
        rows = _fit_texts.read(options, text, label)
        return _fit_texts.examples(rows, Labels.of_rows(options.file, label, rows))
    given = (options.text, options.label, options.encoding, options.quoted, options.skip_lines)
    if any(value is not None for value in given):
        raise ArgumentValueError("name the table, as in: sampan demo FILE --text A --label B")
    definitions = _wordnet.load(options.wordnet)
    if options.limit and options.limit < len(definitions):
        # The file is sorted by class, so even steps keep each class's share.
        steps = range(options.limit)
        definitions = [definitions[i * len(definitions) // options.limit] for i in steps]
    return [(text, _wordnet.CLASSES[label]) for text, label in definitions]


def check_output(path: Path) -> None:
    """Refuse a place where the model cannot go, or where another kind of file is."""
    require_writable(path)
    if path.exists() and path.stat().st_size and not model_file.starts_as_safetensors(str(path)):
        raise ArgumentValueError(f"{path} exists and is not a model; name another with --output")


def run(options: argparse.Namespace) -> None:
    """Read the data, train, test and save."""
    examples = load(options)
    check_output(options.output)
    classifier, unit = (
        TextClassifier(epochs=options.epochs),
        "rows" if options.file else "definitions",
    )
    _fit_texts.train(classifier, examples, options.text or "text", unit)
    with files.keeping_old(str(options.output)) as copy:
        classifier.save(options.output)
    if copy and Path(copy).exists():
        print(f"\nThe model that was there is now {printable(copy)}", end="")
    fit.announce(options.output)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options of `sampan demo`."""
    group = parser.add_argument_group("your own data")
    group.add_argument(
        "file", nargs="?", type=Path, metavar="FILE", help="a CSV, TSV, JSON Lines or Parquet table"
    )
    group.add_argument("--text", metavar="COLUMN", help="the column of texts (default: text)")
    group.add_argument("--label", metavar="COLUMN", help="the column of classes (default: label)")
    _tables.add_format_arguments(group)
    parser.add_argument(
        "--epochs",
        "--passes",
        type=at_least(1),
        metavar="N",
        help="passes over the training data (default: by its size)",
    )
    parser.add_argument(
        "--limit",
        type=at_least(_wordnet.MIN_DEFINITIONS),
        metavar="N",
        help="use only N texts, spread over the classes (default: all)",
    )
    parser.add_argument(
        "--wordnet",
        type=Path,
        metavar="PATH",
        help=f"data.noun or its folder (default: {_wordnet.INSTALLED} if present, else a download)",
    )
    parser.add_argument(
        "--output",
        type=Path,
        default="sampan-demo.sampan",
        metavar="FILE",
        help="where to save the model; one that is there is kept under a numbered name "
        "(default: %(default)s)",
    )
