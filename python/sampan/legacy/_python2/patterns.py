"""Python 2's regular expressions, which matched bytes and forgave what is now an error."""

import functools
import re
from collections.abc import Callable
from typing import Any

from sampan.legacy._python2.strings import is_wide

_SET = r"\[\^?\]?(?:\\.|[^]\\])*\]"
_HIGH = r"\\x[89a-fA-F][0-9a-fA-F]|\\[23][0-7][0-7]"
_ESCAPE = re.compile(rf"({_HIGH})|\\(u[0-9a-fA-F]{{4}}|.)", re.DOTALL)
_SET_OR_ESCAPE = re.compile(rf"{_SET}|{_HIGH}|\\.", re.DOTALL)
_GLOBAL_FLAGS = re.compile(rf"\\.|{_SET}|\(\?([iLmsux]+)\)", re.DOTALL)
_FLAGS = {"i": re.I, "L": re.L, "m": re.M, "s": re.S, "u": re.U, "x": re.X}
# Each function of the module, and how many of its arguments stand between the pattern and flags.
_FUNCTIONS = {"findall": 1, "finditer": 1, "match": 1, "search": 1, "split": 2, "sub": 3, "subn": 3}


def _without_needless_backslash(match: re.Match[str]) -> str:
    return match[2] if re.fullmatch("(?![AabBdDfnrsStvwWxZ])[a-zA-Z]", match[2] or "") else match[0]


def _as_byte(match: re.Match[str]) -> str:
    if not match[1]:
        return match[0]
    return chr(0xDC00 + (int(match[1][2:], 16) if "x" in match[1] else int(match[1][1:], 8)))


def _with_bytes(match: re.Match[str]) -> str:
    r"""Make `\xe4`, alone or in a set, match that byte of a `str` as well as that character."""
    as_bytes = _ESCAPE.sub(_as_byte, match[0])
    if as_bytes == match[0]:
        return as_bytes
    # A set such as `[\x00-\xff]` now spans most of Unicode, of which it must match nothing more.
    return f"(?:(?![\udc80-\udcff]){match[0]}|(?=[\udc80-\udcff]){as_bytes})"


@functools.lru_cache(maxsize=512)
def compile_pattern(pattern: Any, flags: int = 0) -> re.Pattern[str]:
    """Do `re.compile`."""
    if not isinstance(pattern, str):
        return re.compile(pattern, flags)
    for letters in _GLOBAL_FLAGS.findall(pattern):  # they could stand anywhere
        for letter in letters:
            flags |= _FLAGS[letter]
    text = _GLOBAL_FLAGS.sub(lambda match: "" if match[1] else match[0], pattern)
    text = _ESCAPE.sub(_without_needless_backslash, text)
    if re.search(_HIGH, text) and not (is_wide(text) or "\\u" in text):
        text = _SET_OR_ESCAPE.sub(_with_bytes, text)
    # `\w` and `\s` meant ASCII alone, unless asked otherwise.
    return re.compile(text, flags & ~re.LOCALE | (0 if flags & re.UNICODE else re.ASCII))


def _function(name: str, flags_at: int) -> Callable[..., Any]:
    def call(pattern: Any, *arguments: Any, flags: int = 0, **keywords: Any) -> Any:
        compiled = compile_pattern(pattern, *arguments[flags_at:] or [flags])
        return getattr(compiled, name)(*arguments[:flags_at], **keywords)

    return call


def names(_: Any) -> dict[str, Any]:
    """Return the names that Python 2 code sees in `re`."""
    return {"compile": compile_pattern} | {n: _function(n, at) for n, at in _FUNCTIONS.items()}
