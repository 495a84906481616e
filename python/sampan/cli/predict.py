"""Classify texts with a model that `sampan demo` saved.

Each line of the output has the likeliest class, its probability and the text, between tabs.
"""

import argparse
import itertools
from collections.abc import Mapping

from sampan._errors import FormatError
from sampan._model import Model
from sampan.cli import _first_tokenizer, _labelled_table, _texts, demo
from sampan.cli._output import cell
from sampan.text import Vocabulary

__all__: list[str] = []

_TEXTS_AT_ONCE = 4096


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options of `sampan predict`."""
    parser.add_argument("model", metavar="MODEL", help="such as sampan-demo.sampan")
    parser.add_argument(
        "file",
        metavar="FILE",
        help="a text on each line, or a CSV, TSV, JSON Lines or Parquet table; - is standard input",
    )
    layout = parser.add_mutually_exclusive_group()
    layout.add_argument(
        "--text", metavar="COLUMN", help="a table's column of texts (default: as in training)"
    )
    layout.add_argument(
        "--lines", action="store_true", help="each line is a text, though it may look like a table"
    )
    _labelled_table.add_format_arguments(parser)


def run(options: argparse.Namespace) -> None:
    """Print a line for each text."""
    model = Model.load(options.model)
    vocabulary, classes = _names(model, options.model)
    tokenizer = model.metadata.get("tokenizer", 1)
    if tokenizer not in (1, demo.TOKENIZER):
        raise FormatError(f"{options.model}: has the tokenizer {tokenizer!r}; upgrade Sampan")
    words = _first_tokenizer.words if tokenizer == 1 else demo.words
    texts = _texts.read(options, str(model.metadata.get("text_column") or "text"))
    found = False
    while block := list(itertools.islice(texts, _TEXTS_AT_ONCE)):
        found = True
        scores = model.predict([(vocabulary.encode(words(text)),) for text in block])
        if getattr(scores, "shape", None) != (len(block), len(classes)):
            raise FormatError(f"{options.model}: does not give each text a score for each class")
        for text, row in zip(block, scores, strict=True):
            if text:
                print(f"{cell(classes[row.argmax()])}\t{row.max():.3f}\t{cell(text)}")
            else:  # an empty cell keeps its line, so that the output lines up with the table
                print("\t\t")
    if not found:
        raise FormatError(f"{options.file}: holds no text to classify")


def _names(model: Model, path: str) -> tuple[Vocabulary, list[str]]:
    metadata = model.metadata if isinstance(model.metadata, Mapping) else {}
    tokens, classes = metadata.get("words"), metadata.get("classes")
    if not (isinstance(tokens, list) and isinstance(classes, list)):
        raise FormatError(
            f"{path}: its metadata lacks the lists 'words' and 'classes' that `sampan demo` saves; "
            "run other models with sampan.Model.load(path).predict in Python"
        )
    return Vocabulary(tokens), classes
