"""What commands write: files, and lines that a spreadsheet may read."""

import errno
import os
import re
from pathlib import Path

from sampan._base import files
from sampan._graph.display import printable

# How formulas begin, and the quote that would make a spreadsheet take a cell apart.
_ACTIVE = re.compile(r'[=+\-@"\uff1d\uff0b\uff0d\uff20]')
_NUMBER = re.compile(r"[+-](\d+\.?\d*)?")


def require_writable(path: Path) -> None:
    """Fail now if `path` cannot be replaced, before any work is spent on its contents."""
    if path.exists() and not path.is_file():
        raise OSError(errno.EINVAL, "Not a regular file", str(path))
    files.check_not_protected(str(path))
    files.check_writable(os.path.dirname(os.path.realpath(path)), str(path))


def cell(value: object) -> str:
    """Return text that neither steers a terminal nor, behind an apostrophe, is a formula."""
    text = printable(value)
    return f"'{text}" if _ACTIVE.match(text.lstrip()) and not _NUMBER.fullmatch(text) else text
