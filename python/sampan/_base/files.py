"""Users' files, whatever their compression, encoding and line ends, and files written whole."""

import codecs
import contextlib
import errno
import filecmp
import io
import itertools
import os
import shutil
from collections.abc import Iterable, Iterator
from typing import IO, Any

from sampan._base.extras import require
from sampan._errors import ArgumentTypeError, ArgumentValueError, Error, FormatError

Path = str | os.PathLike[str]

MAX_LINE = 64 << 20  # characters

_ARROW_CODECS = {b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4"}

# Undecodable bytes become a character that no valid text holds, to be reported with their line.
UNDECODABLE = "\udfff"
codecs.register_error("sampan", lambda error: (UNDECODABLE, getattr(error, "end", 0)))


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


def check_not_protected(path: str) -> None:
    """Refuse a write-protected file, which a rename would replace all the same."""
    if os.path.isfile(path) and not os.stat(path).st_mode & 0o222:
        raise PermissionError(errno.EACCES, "The file is write-protected", path)


def check_writable(folder: str, shown: str | None = None) -> None:
    """Fail now if no file can be made in a folder. The error names `shown`, or else the folder."""
    import tempfile

    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(error.errno, error.strerror, shown or folder) from None


def check_not_input(output: Path, *inputs: Path | None) -> None:
    """Refuse to write a command's result over a file that the command reads."""
    for path in filter(None, inputs):
        if os.path.isfile(output) and os.path.isfile(path) and os.path.samefile(output, path):
            raise ArgumentValueError(
                f"the output would overwrite the input, {os.fspath(path)}; give it another name"
            )


@contextlib.contextmanager
def keeping_old(path: str) -> Iterator[str | None]:
    """Copy a file that the block replaces to NAME.1.SUFFIX, or the next free number.

    The block gets the copy's path. The copy is removed if the file's contents stay the same.
    """
    if not os.path.isfile(path):
        yield None
        return
    stem, suffix = os.path.splitext(path)
    copies = (f"{stem}.{number}{suffix}" for number in itertools.count(1))
    copy = next(name for name in copies if not os.path.lexists(name))
    with open(path, "rb") as old, replacing(copy) as stream:
        with contextlib.suppress(OSError):  # a file system without modes
            os.fchmod(stream.fileno(), os.stat(path).st_mode)
        shutil.copyfileobj(old, stream)
    try:
        yield copy
    finally:
        filecmp.clear_cache()
        if filecmp.cmp(path, copy, shallow=False):
            os.unlink(copy)


@contextlib.contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """Open a hidden file that takes the place of `path` if the block ends without an exception."""
    if is_special(path):
        raise ArgumentValueError(f"{path!r} is not a regular file, so it cannot be replaced")
    check_not_protected(path)
    target = os.path.realpath(path) if os.path.islink(path) else path
    with staging(target) as staged:
        with open(staged, "xb") as stream:
            with contextlib.suppress(OSError):  # no old file, or a file system without modes
                shutil.copymode(target, staged)
            yield stream
        publish(staged, target)


@contextlib.contextmanager
def staging(path: str) -> Iterator[str]:
    """Give an unused hidden name beside `path`, and afterwards remove whatever has that name."""
    staged = os.path.join(os.path.dirname(path), f".sampan-{os.urandom(8).hex()}.partial")
    try:
        yield staged
    except OSError as error:
        if error.filename != staged:
            raise
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        shutil.rmtree(staged, ignore_errors=True)
        with contextlib.suppress(OSError):
            os.unlink(staged)


def publish(staged: str, path: str) -> None:
    """Rename a finished file or folder, so that even after a power cut `path` is never partial."""
    inside = [os.path.join(root, name) for root, _, names in os.walk(staged) for name in names]
    for file in [staged, *inside]:
        if os.path.isfile(file) and not os.path.islink(file):
            _sync(file)
    os.replace(staged, path)
    sync_folder(os.path.dirname(path))


def sync_folder(path: str) -> None:
    """Make new names in a folder outlast a power cut, where the file system can."""
    with contextlib.suppress(OSError):
        _sync(path or ".")


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY if os.access(path, os.R_OK) else os.O_WRONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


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
    except (*damage, NotImplementedError, UnicodeDecodeError) as error:  # a zip's version or names
        # An offset in a damaged zip file may lie before its start, and the system refuses to seek.
        if isinstance(error, Error) or getattr(error, "errno", None) not in (None, errno.EINVAL):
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


def text_lines(
    stream: io.BufferedReader, path: str, encoding: str | None = None, option: str = ""
) -> Iterator[str]:
    r"""Yield the lines, without byte-order marks and ending in "\n" however they were ended.

    A byte-order mark gives the encoding, or else `encoding` does, or else it is UTF-8. `option` is
    how the user names an encoding, if there is a way.
    """
    import webencodings

    cure = "save the file as UTF-8" + (option and f", or name its encoding with {option}")
    codec = codecs.lookup(encoding or "utf-8")
    blocks = iter(lambda: stream.read1(8192), b"")
    try:
        text, used = webencodings.iter_decode(
            blocks, webencodings.Encoding(codec.name, codec), "sampan"
        )
        for number, line in enumerate(_split_lines(text), 1):
            if len(line) > MAX_LINE:
                raise FormatError(f"{path}, line {number}: longer than {MAX_LINE:,} characters")
            if UNDECODABLE in line:
                if option:
                    cure += " (often cp1252, or gbk for Chinese)"
                raise FormatError(
                    f"{path}, line {number}: has bytes that are not {used.name.upper()}; {cure}"
                )
            # Zeros are valid UTF-8. Further on they may be a cell's padding.
            if "\0" in (line if number == 1 else line[0]):
                raise FormatError(
                    f"{path}, line {number}: has NUL characters, so it is binary data, UTF-32, or "
                    f"UTF-16 without a byte-order mark; {cure}"
                )
            if line := line.lstrip("\ufeff"):  # as where files were joined end to end
                yield line
    except UnicodeError as error:  # "utf-16" leaves the order of bytes open
        raise FormatError(f"{path}, line 1: not {codec.name} ({error}); {cure}") from None


def _split_lines(text: Iterable[str]) -> Iterator[str]:
    """Yield whole lines, and the start of one that has outgrown MAX_LINE."""
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    parts: list[str] = []
    size = 0
    for block in itertools.chain(text, [""]):
        for part in io.StringIO(line_ends.decode(block, final=not block)):
            parts.append(part)
            size += len(part)
            if part[-1] == "\n" or size > MAX_LINE:
                yield "".join(parts)
                parts, size = [], 0
    if parts:
        yield "".join(parts)
