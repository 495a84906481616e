"""What commands write: files, and lines that a spreadsheet may read."""

import argparse
import errno
import os
import re
from pathlib import Path

from sampan._base import files
from sampan._errors import ArgumentValueError
from sampan._graph.display import printable

# How formulas begin, and the quote that would make a spreadsheet take a cell apart.
_ACTIVE = re.compile(r'[=+\-@"\uff1d\uff0b\uff0d\uff20]')
_NUMBER = re.compile(r"[+-](\d+[.,]?\d*([eE][+-]?\d+)?)?")


def require_writable(path: Path) -> None:
    """Fail now if `path` cannot be replaced, before any work is spent on its contents."""
    if path.exists() and not path.is_file():
        raise OSError(errno.EINVAL, "Not a regular file", str(path))
    files.check_not_protected(str(path))
    files.check_writable(os.path.dirname(os.path.realpath(path)), str(path))


def add_force(parser: argparse.ArgumentParser) -> None:
    """Declare the option that `require_free` reads."""
    parser.add_argument("--force", action="store_true", help="replace the output if it exists")


def require_free(options: argparse.Namespace, *inputs: str | Path) -> None:
    """Fail if the output would replace an input, or without `--force` any file."""
    files.check_not_input(options.output, *inputs)
    require_writable(options.output)
    if os.path.lexists(options.output) and not options.force:
        raise ArgumentValueError(f"{options.output} exists; pass --force to replace it")


def cell(value: object) -> str:
    """Return text that neither steers a terminal nor, behind an apostrophe, is a formula."""
    return inert(printable(value))


def inert(text: str) -> str:
    """Put an apostrophe before a text that a spreadsheet would take for a formula."""
    return f"'{text}" if _ACTIVE.match(text.lstrip()) and not _NUMBER.fullmatch(text) else text
