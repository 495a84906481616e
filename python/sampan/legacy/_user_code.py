"""Calling the user's own code: the strings that it gets, and the traceback that it is owed."""

import contextlib
import os
import sys
import traceback
from collections.abc import Iterator, Mapping
from typing import Any

from sampan._errors import _PACKAGE_DIR, Error

_MARK = "_raised_in_user_code"


def string_for(namespace: Mapping[str, Any], text: str) -> str:
    """Return `text` as the code of a module expects it: in Python 2, as a string of bytes."""
    from sampan.legacy._python2 import builtin_names, strings

    is_python2 = namespace.get("__builtins__") is builtin_names.NAMES
    return str(strings.native(text) if is_python2 else strings.to_text(text))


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
