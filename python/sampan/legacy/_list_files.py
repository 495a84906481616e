"""The list files that name a job's data or its models."""

import io
import os

from sampan._errors import FormatError
from sampan._files import open_inflated, text_lines
from sampan.legacy._config.state import logger

# The first keeps the bytes, as an archive from Windows does in the names of its files.
_NAME_ENCODINGS = ("utf-8", "cp1252", "gb18030")


def list_lines(path: str) -> list[str]:
    """Return a list file's lines without their ends. Empty ones count only if all are."""
    with open_inflated(path) as stream:
        data = stream.read()
    lines = _decoded(data, path) if _is_unicode(data) else _guessed(data, path)
    return [line for line in lines if line.strip()] or lines[:1]


def _is_unicode(data: bytes) -> bool:
    """Tell whether text is UTF-8, or else has the zeros of UTF-16 and UTF-32 or their mark."""
    try:
        data.decode()
    except UnicodeDecodeError:
        return b"\0" in data or data.startswith((b"\xff\xfe", b"\xfe\xff"))
    return True


def _decoded(data: bytes, path: str) -> list[str]:
    lines = text_lines(io.BufferedReader(io.BytesIO(data)), path, None)
    return [line.removesuffix("\n") for line in lines]


def _guessed(data: bytes, path: str) -> list[str]:
    """Names are too short to show their encoding, so take the one in which their files exist."""
    for encoding in _NAME_ENCODINGS:
        lines = [line.decode(encoding, "surrogateescape") for line in data.splitlines()]
        if all(line.isascii() or os.path.exists(line.strip()) for line in lines):
            return lines
    problem = f"{path} is not UTF-8, and in neither GBK nor Windows-1252 do all its files exist"
    try:
        lines = _decoded(data, path)
    except FormatError:
        raise FormatError(f"{problem}; save it as UTF-8") from None
    logger.warning("%s; it is read as Windows-1252, so save it as UTF-8 if that is wrong", problem)
    return lines
