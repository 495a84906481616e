"""The user's own table on the command line: its options, and its cells."""

import argparse
import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sampan._base import files, unicode
from sampan._errors import DataError, FormatError
from sampan.cli._options import at_least
from sampan.reader import _rows
from sampan.tasks._dates import ORDERS

_FLAGS = {
    "encoding=": "--encoding",
    "quoted=False": "--unquoted",
    "quoted=True": "--quoted",
    "skip_footer=1 or ": "",
    "skip_lines=[]": "--skip-lines none",
    "skip_lines=": "--skip-lines ",
    "decimal='.' or ','": "--decimal . or --decimal ,",
    "decimal=": "--decimal ",
    "date_order=": "--date-order",
    "categorical=": "--categorical",
    "text=": "--text",
}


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


def add_styles(group: argparse._ActionsContainer) -> None:
    """Declare the options for tables with numbers and dates."""
    group.add_argument(
        "--decimal", choices=".,", metavar="MARK", help="a point or a comma, if the file is unclear"
    )
    group.add_argument(
        "--date-order", choices=ORDERS, help="of day, month and year, if the file is unclear"
    )


def _line_numbers(text: str) -> set[int]:
    return set() if text == "none" else set(map(at_least(1), text.split(",")))


def reading_options(options: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords for `reader.table`."""
    files.check_encoding("--encoding", options.encoding)
    return {
        name: getattr(options, name) for name in ("encoding", "quoted", "skip_lines", "decimal")
    }


def rows(path: Path | str, columns: list[str], options: argparse.Namespace) -> Iterator[list[Any]]:
    """Yield the given columns of each row, or no cells for a line of bare delimiters."""
    files.check_encoding("--encoding", options.encoding)
    layout = _rows.Layout(
        options.encoding, None, True, options.quoted, options.skip_lines, None, True, True
    )
    with in_flags(), _rows.open_rows(files.path_name("FILE", path), columns, layout) as found:
        yield from (cells for _, cells in found[0])


def text_of(cell: Any, path: Path | str, column: str) -> str:
    """Return a cell as text with composed accents, which is empty for a gap."""
    if isinstance(cell, list | dict | bytes):
        raise FormatError(
            f"{path}: column {column!r} holds {type(cell).__name__} values; expected a text or a "
            "number"
        )
    # NaN, which differs from itself, is how pandas writes an empty cell.
    return unicode.normalize("NFC", str(cell)) if cell is not None and cell == cell else ""


def tidy(text: str) -> str:
    """Return text with single spaces."""
    return " ".join(text.split())


@contextlib.contextmanager
def in_flags() -> Iterator[None]:
    """Give the cures that the library offers in the command's own terms."""
    try:
        yield
    except (FormatError, DataError) as error:
        raise type(error)(with_flags(error)) from None


def with_flags(message: object) -> str:
    """Return a message of the library with flags in the place of its keywords."""
    text = re.sub(
        r"(?<=skip_lines)=\[(\d[\d, ]*)\]", lambda one: "=" + one[1].replace(" ", ""), str(message)
    )
    for option, flag in _FLAGS.items():
        text = text.replace(option, flag)
    return text
