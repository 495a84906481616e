"""Users' files, whatever their compression, encoding and line ends, and files written whole."""

import codecs
import contextlib
import io
import os
import re
import shutil
from collections.abc import Iterator
from typing import IO, Any

from sampan._errors import ArgumentTypeError, ArgumentValueError, Error, FormatError
from sampan._extras import require

Path = str | os.PathLike[str]

MAX_LINE = 64 << 20  # characters

# UTF-32's little-endian mark starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_ARROW_CODECS = {b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4"}

# Undecodable bytes become a character that no valid text holds, to be reported with their line.
_UNDECODABLE = "\udfff"
codecs.register_error("sampan", lambda error: (_UNDECODABLE, getattr(error, "end", 0)))

# Western text has its accents among ASCII letters. Other scripts, misread as Windows-1252, give
# long runs or whole words of them.
_ACCENT = "[^\0-\x7f\xa0\xab\xb0\xbb\u2013-\u2026]"
_NOT_WESTERN = (
    f"{_ACCENT}{{4}}|(?<![A-Za-z\x80-\uffff])({_ACCENT})(?!\\1){_ACCENT}+(?![A-Za-z\x80-\uffff])"
)


def path_name(who: str, path: Any) -> str:
    """Return a path as a string, with `~` expanded."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise ArgumentTypeError(f"{who}: expected the path of a file, got {type(path).__name__}")
    return os.path.expanduser(os.fsdecode(path))


def check_encoding(who: str, encoding: str | None) -> None:
    """Refuse a name that is not a text encoding's."""
    try:
        io.TextIOWrapper(io.BytesIO(), "ascii" if encoding is None else encoding)
    except (LookupError, TypeError):
        raise ArgumentValueError(
            f"{who}: {encoding!r} is not an encoding that Python knows, such as 'utf-8' or 'gbk'"
        ) from None


def is_special(path: str) -> bool:
    """Tell whether a path is a pipe, a device or a socket, which a rename would destroy."""
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


@contextlib.contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """Open a hidden file that takes the place of `path` if the block ends without an exception."""
    if is_special(path):
        raise ArgumentValueError(f"{path!r} is not a regular file, so it cannot be replaced")
    target = os.path.realpath(path) if os.path.islink(path) else path
    partial = os.path.join(os.path.dirname(target), f".sampan-{os.urandom(8).hex()}.partial")
    try:
        # The block may close its stream, so the descriptor belongs to another.
        with open(partial, "xb") as kept, open(kept.fileno(), "wb", closefd=False) as stream:
            with contextlib.suppress(OSError):  # no old file, or a file system without modes
                shutil.copymode(target, partial)
            yield stream
            stream.close()
            os.fsync(kept.fileno())  # or a crash could leave the name on an empty file
        os.replace(partial, target)
    except OSError as error:
        if error.filename != partial:
            raise
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        with contextlib.suppress(OSError):
            os.unlink(partial)


@contextlib.contextmanager
def reporting_damage(path: str) -> Iterator[None]:
    """Turn the many exceptions of decompressors and archive readers into FormatError."""
    import lzma
    import tarfile
    import zipfile
    import zlib

    damage = (EOFError, OSError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)
    try:
        yield
    except damage as error:
        if isinstance(error, Error) or getattr(error, "errno", None) is not None:
            raise
        cause = " ".join(str(error).split())
        raise FormatError(f"{path}: damaged, cut short or in another format ({cause})") from None


@contextlib.contextmanager
def open_inflated(path: str) -> Iterator[io.BufferedReader]:
    """Open a file for reading, inflating it if its first bytes show that it is compressed."""
    import bz2
    import gzip
    import lzma

    with open(path, "rb") as file, reporting_damage(path), contextlib.ExitStack() as stack:
        head = file.peek(10)
        inflated: Any = None
        if head.startswith(b"\x1f\x8b"):
            inflated = gzip.GzipFile(fileobj=file)
        elif head.startswith(b"BZh") and head[4:10] in (b"1AY&SY", b"\x17rE8P\x90"):
            inflated = bz2.BZ2File(file)
        elif head.startswith(b"\xfd7zXZ\0"):
            inflated = lzma.LZMAFile(file)  # noqa: SIM115
        elif head.startswith(b"PK\x03\x04"):
            inflated = _only_member(file, path, stack)
        elif codec := _ARROW_CODECS.get(head[:4]):
            inflated = require("pyarrow", "tables", path).CompressedInputStream(file, codec)
        elif head.startswith(b"\xd0\xcf\x11\xe0"):
            raise _workbook(path)
        yield file if inflated is None else stack.enter_context(io.BufferedReader(inflated))


def _workbook(path: str) -> FormatError:
    return FormatError(f"{path}: a spreadsheet workbook or other office document; save it as CSV")


def is_clutter(name: str) -> bool:
    """Say whether an archive's member is one that macOS adds."""
    return name.rpartition("/")[2].startswith(("._", ".DS_Store"))


def _only_member(file: IO[bytes], path: str, stack: contextlib.ExitStack) -> IO[bytes]:
    import zipfile

    archive = stack.enter_context(zipfile.ZipFile(file))
    names = [name for name in archive.namelist() if not (name.endswith("/") or is_clutter(name))]
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise _workbook(path)
    if len(names) != 1:
        raise FormatError(f"{path}: a zip archive of {len(names)} files; unpack the one to read")
    try:
        return archive.open(names[0])
    except RuntimeError as error:  # a password, or an unknown method of compression
        raise FormatError(f"{path}: {error}; unpack it first") from None


def text_lines(stream: io.BufferedReader, path: str, encoding: str | None) -> Iterator[str]:
    r"""Yield the lines, without byte-order marks and ending in "\n" however they were ended.

    With no mark and no `encoding`, the first line that is not ASCII decides between UTF-8 and
    Windows-1252.
    """
    head = stream.peek(4096)[:4096]
    marked = next((name for mark, name in _MARKS.items() if head.startswith(mark)), None)
    known = marked or encoding or _unmarked_utf16(head)
    guesser = _Guesser(path)
    with io.TextIOWrapper(stream, known or "latin-1", errors="sampan") as text:
        number = 0
        while line := text.readline(MAX_LINE + 1):
            number += 1
            if len(line) > MAX_LINE:
                raise FormatError(f"{path}, line {number}: longer than {MAX_LINE:,} characters")
            if not line.isascii():
                if known is None:
                    line = guesser.decode(line.encode("latin-1"), number)
                elif _UNDECODABLE in line:
                    raise FormatError(f"{path}, line {number}: has bytes that are not {known}")
                if not (line := line.lstrip("\ufeff")):
                    continue
            yield line


def _unmarked_utf16(head: bytes) -> str | None:
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(len(head) // 16, 4 * min(even, odd), 1):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


class _Guesser:
    """Decodes lines as UTF-8 or as Windows-1252, but not some of each."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._first: tuple[str, int] | None = None

    def decode(self, data: bytes, number: int) -> str:
        try:
            line, encoding = data.decode(), "UTF-8"
        except UnicodeDecodeError:
            line, encoding = data.decode("cp1252", "sampan"), "Windows-1252"
        self._first = self._first or (encoding, number)
        if encoding != self._first[0]:
            problem = f"is not {self._first[0]}, unlike line {self._first[1]}"
        elif encoding == "UTF-8":
            return line
        elif _UNDECODABLE in line or re.search(_NOT_WESTERN, line):
            problem = "is not UTF-8, and does not look like Windows-1252"
        elif not data.decode("utf-8", "ignore").isascii() and re.search("[\xc2\xc3\xe2]", line):
            problem = "mixes UTF-8 with other bytes"
        else:
            return line
        raise FormatError(
            f"{self._path}, line {number}: the text {problem}; save the file as UTF-8, or name "
            "its encoding (such as gbk, shift_jis, cp1251 or cp1252)"
        )
