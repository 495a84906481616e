"""The exceptions that Sampan raises, and its one-time warnings."""

import os
import re
import sys
import threading
import warnings
from types import FrameType

_PACKAGE_DIR = os.path.dirname(os.path.abspath(__file__)) + os.sep
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def without_controls(text: str) -> str:
    """Spell out the characters that would steer a terminal. Tabs and line feeds stay."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


class Error(Exception):
    """The base of every error that Sampan raises."""

    __module__ = "sampan"

    def __str__(self) -> str:
        return without_controls(super().__str__())  # messages quote users' names and files


class ModelError(Error, ValueError):
    """A network that cannot work."""

    __module__ = "sampan"


class DataError(Error, ValueError):
    """A bad sample."""

    __module__ = "sampan"


class NumericError(Error, FloatingPointError):
    """NaN or infinity in the cost or a gradient."""

    __module__ = "sampan"


class FormatError(Error, ValueError):
    """A damaged, foreign or too new file."""

    __module__ = "sampan"


class ArgumentValueError(Error, ValueError):
    """An argument of the right type whose value is not accepted."""


class ArgumentTypeError(Error, TypeError):
    """An argument of the wrong type."""


class ArgumentAssertionError(Error, AssertionError):
    """A mistake that classic programs expect as an AssertionError."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation that failed."""


class ModelTypeError(ModelError, TypeError):
    """A layer was given the wrong kind of object."""


class ModelNotImplementedError(ModelError, NotImplementedError):
    """A layer was given an option that it does not support."""


class DataKeyError(DataError, KeyError):
    """A data layer that nothing feeds."""

    def __str__(self) -> str:
        return without_controls(Exception.__str__(self))  # KeyError would quote it as a key


def user_frame() -> tuple[FrameType, int]:
    """Return the innermost frame outside this package, and its stack level from the caller."""
    frame, level = sys._getframe(1), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE_DIR):
        frame, level = frame.f_back, level + 1
    return frame, level


_warned: set[str] = set()
_warned_lock = threading.Lock()


def warn_once(message: str) -> None:
    """Warn at the user's line, unless this process has already given the same message."""
    with _warned_lock:
        if message in _warned:
            return
        _warned.add(message)
    warnings.warn(without_controls(message), UserWarning, stacklevel=user_frame()[1])
