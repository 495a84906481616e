"""Telling a failure of the user's own code, which needs its traceback, from a refusal of ours."""

import contextlib
import os
import sys
import traceback
from collections.abc import Iterator

from sampan._errors import _PACKAGE_DIR, Error

_MARK = "_raised_in_user_code"


@contextlib.contextmanager
def marking() -> Iterator[None]:
    """Mark what the block raises, unless it is one of Sampan's messages."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        setattr(error, _MARK, True)
        raise


def report(error: Exception) -> bool:
    """Print the user's part of a marked exception's traceback. Return whether there was one."""
    summary = traceback.TracebackException.from_exception(error)
    ours = (_PACKAGE_DIR, "<frozen ", os.path.dirname(contextlib.__file__) + os.sep + "importlib")
    frames = [
        frame
        for frame in summary.stack
        if not frame.filename.startswith(ours) and frame.filename != contextlib.__file__
    ]
    if not getattr(error, _MARK, False) or not (frames or isinstance(error, SyntaxError)):
        return False
    summary.stack[:] = frames
    sys.stderr.write("".join(summary.format()))
    return True
