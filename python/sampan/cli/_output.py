"""Checks on the files that a command is going to write."""

import errno
import os
import tempfile
from pathlib import Path


def require_writable(path: Path) -> None:
    """Fail now if `path` cannot be replaced, before any work is spent on its contents."""
    if path.exists() and not path.is_file():
        raise OSError(errno.EINVAL, "Not a regular file", str(path))
    try:
        tempfile.TemporaryFile(dir=os.path.dirname(os.path.realpath(path))).close()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
