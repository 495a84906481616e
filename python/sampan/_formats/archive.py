"""The classic parameter files: a value file for each parameter, and tar archives of them.

Both are streamed in chunks and never seek, so that pipes and gzip files work and no parameter is
held twice. `tarfile` only codes the headers: its reader takes a damaged one for the archive's end.
"""

import gzip
import io
import math
import re
import tarfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from sampan import _core
from sampan._errors import ArgumentTypeError, FormatError
from sampan._formats.parameter_config import ParameterConfig
from sampan._runtime.network import REAL

Entry = tuple[ParameterConfig, _core.Value]
Read = Callable[[int, int], NDArray[Any]]  # gives values, from the first one's index and a count

_HEADER_BYTES = len(_core.value_header(0))
CONFIG_SUFFIX = ".protobuf"
_BLOCK = tarfile.BLOCKSIZE
_CHUNK_BYTES = 1 << 22
_MAX_RECORD_BYTES = 1 << 20  # of a long name, an extended header or a parameter's settings
_MAX_DIMS = 32
_PAX_RECORD = re.compile(rb"^\d+ (path|size)=(.*)$", re.MULTILINE)


def binary(file: Any, method: str) -> IO[bytes]:
    """Return the binary stream behind a file object, which may be open in text mode."""
    stream = file
    if isinstance(file, io.TextIOBase):
        stream = getattr(file, "buffer", None)
        if stream is not None and method == "write":
            file.flush()
    if not hasattr(stream, method):
        mode = method[0] + "b"
        raise ArgumentTypeError(
            f"got a {type(file).__name__}, but a binary file object is needed, such as "
            f"open(path, {mode!r}) or io.BytesIO()"
        )
    result: IO[bytes] = stream
    return result


def _write(stream: IO[bytes], data: bytes) -> None:
    written = stream.write(data)
    while isinstance(stream, io.RawIOBase) and written < len(data):  # unbuffered files may stop
        data = data[written:]
        written = stream.write(data)


def write_values(stream: IO[bytes], size: int, read: Read) -> None:
    """Write a value file."""
    _write(stream, _core.value_header(size))
    chunk = _CHUNK_BYTES // REAL.itemsize
    for begin in range(0, size, chunk):
        reals = read(begin, min(chunk, size - begin))
        _write(stream, reals.astype(REAL.newbyteorder("<"), copy=False).tobytes())


def map_value_file(path: str, name: str, shape: tuple[int, int]) -> NDArray[Any]:
    """Return the values in a value file, which must have this shape, without reading them yet."""
    with open(path, "rb") as file:
        source = Source(file, path)
        width, count = source.read_header(name, shape[0] * shape[1])
        if file.seek(0, io.SEEK_END) < _HEADER_BYTES + width * count:
            source.refuse(f"is cut short: it ends inside {name!r}")
        return np.memmap(file, f"<f{width}", "r", _HEADER_BYTES, shape)


def write_archive(file: Any, entries: Iterable[tuple[ParameterConfig, Read]]) -> None:
    """Write an archive, and leave the file open."""
    stream = binary(file, "write")

    def begin_member(name: str, size: int) -> bytes:
        member = tarfile.TarInfo(name)
        member.size = size
        _write(stream, member.tobuf(tarfile.GNU_FORMAT, "utf-8"))
        return bytes(-size % _BLOCK)

    for config, read in entries:
        padding = begin_member(config.name, _HEADER_BYTES + config.size * REAL.itemsize)
        write_values(stream, config.size, read)
        _write(stream, padding)
        message = config.encode()
        padding = begin_member(config.name + CONFIG_SUFFIX, len(message))
        _write(stream, message + padding)
    _write(stream, bytes(2 * _BLOCK))
    # Classic programs often never close the file. A gzip stream is useless until it is closed.
    if hasattr(stream, "flush") and not isinstance(stream, gzip.GzipFile):
        stream.flush()


class Source:
    """A file being read. Whatever is wrong with it is a FormatError that names it."""

    def __init__(self, file: Any, path: str | None = None) -> None:
        self._stream = binary(file, "read")
        self._ahead = b""
        self.found_end_mark = False  # of a tar archive
        name = path or getattr(file, "name", None)
        self._title = f"the file {name!r}" if name and isinstance(name, str) else "the file"

    def refuse(self, problem: str) -> NoReturn:
        """Raise a FormatError: the file `problem`."""
        raise FormatError(f"{self._title} {problem}")

    def read_some(self, count: int) -> bytes:
        """Return `count` bytes, or fewer at the end of the file."""
        parts, self._ahead = [self._ahead[:count]], self._ahead[count:]
        count -= len(parts[0])
        try:
            while count > 0 and (part := self._stream.read(count)):
                parts.append(part)
                count -= len(part)
        except EOFError:
            self.refuse("is cut short: its compressed data ends early")
        except (gzip.BadGzipFile, zlib.error) as error:
            self.refuse(f"cannot be decompressed: {error}")
        return b"".join(parts)

    def read(self, count: int, name: str) -> bytes:
        """Return exactly `count` bytes of the member `name`."""
        data = self.read_some(count)
        if len(data) < count:
            self.refuse(f"is cut short: it ends inside {name!r}")
        return data

    def holds_config(self, name: str, size: int) -> bool:
        """Tell whether the member ahead has settings. A parameter's name may have their suffix."""
        if not name.endswith(CONFIG_SUFFIX):
            return False
        self._ahead = self.read(min(size, 8), name)
        # No protobuf message begins with a zero, as a value file does.
        return not starts_as_values(self._ahead)

    def skip(self, count: int, name: str) -> None:
        """Pass over `count` bytes of the member `name`."""
        for begin in range(0, count, _CHUNK_BYTES):
            self.read(min(_CHUNK_BYTES, count - begin), name)

    def verify_end(self) -> None:
        """Read a gzip file to its end, where its checksum is."""
        while isinstance(self._stream, gzip.GzipFile) and self.read_some(_CHUNK_BYTES):
            pass

    def read_value_file(self, name: str, size: int | None) -> _core.Value:
        """Read a value file that must hold `size` values, or any number if that is None."""
        return self._read_values(name, *self.read_header(name, size))

    def read_header(self, name: str, size: int | None) -> tuple[int, int]:
        """Begin such a value file, and return the bytes of each value and their number."""
        header = self.read(_HEADER_BYTES, name)
        width, count, problem = _core.parse_value_header(header, repr(name), size)
        if problem:
            self.refuse(problem)
        return width, count

    def read_value_member(self, name: str, size: int) -> _core.Value | str:
        """Read a member of `size` bytes, and return its values, or else why it has none."""
        header = self.read(min(size, _HEADER_BYTES), name)
        problem = "is too short for a value file"
        if size >= _HEADER_BYTES:
            width, count, problem = _core.parse_value_header(header, repr(name))
            if not problem and size - len(header) == width * count:
                return self._read_values(name, width, count)
            problem = problem or f"has {size} bytes, but claims {count} values of {width} bytes"
        self.skip(size - len(header), name)
        return problem

    def _read_values(self, name: str, width: int, count: int) -> _core.Value:
        try:
            value = _core.Value.uninitialised(min(count, 2**63 - 1))  # no page is touched yet
        except MemoryError:
            self.skip(count * width, name)  # more likely, the size is damaged
            raise
        chunk = _CHUNK_BYTES // width
        for begin in range(0, count, chunk):
            data = self.read(min(chunk, count - begin) * width, name)
            value.write(begin, np.frombuffer(data, f"<f{width}").astype(f"=f{width}", copy=False))
        return value


def starts_as_values(start: bytes) -> bool:
    """Tell whether a file's first eight bytes are those of a value file that can be read."""
    return len(start) == 8 and not _core.parse_value_header(start)[2]


def read_archive(file: Any, path: str | None = None) -> list[Entry]:
    """Read a whole archive, in the order of its settings members."""
    source = Source(file, path)
    configs: dict[str, ParameterConfig] = {}
    values: dict[str, _core.Value | str] = {}
    for name, size in _members(source):
        if source.holds_config(name, size):
            config = read_config(source, name, size)
            if config.name in configs:
                source.refuse(f"describes parameter {config.name!r} twice")
            configs[config.name] = config
        elif name in values:
            source.refuse(f"holds {name!r} twice")
        else:
            values[name] = source.read_value_member(name, size)

    for name, value in values.items():
        if name not in configs and not isinstance(value, str) and not source.found_end_mark:
            source.refuse(f"has values for {name!r} but no {name}{CONFIG_SUFFIX}; is it cut short?")
    if values and not configs:
        source.refuse(f"is a tar archive, but holds no parameters (no {CONFIG_SUFFIX} member)")
    entries = []
    for name, config in configs.items():
        value = values.get(name, "is missing; is the file cut short?")
        if isinstance(value, str):
            source.refuse(f"has no values for parameter {name!r}: its member {value}")
        if value.width != config.size:
            source.refuse(f"has {value.width} values for {name!r}, whose shape is {config.shape}")
        entries.append((config, value))
    return entries


def _members(source: Source) -> Iterator[tuple[str, int]]:
    """Yield the name and size of each regular member, which the caller must read whole."""
    overrides: dict[bytes, bytes] = {}  # from a long-name or pax member, for the next one
    first = True
    while member := _read_header(source, first):
        first = False
        size = member.size
        if member.type == tarfile.GNUTYPE_LONGNAME:
            overrides[b"path"] = _read_record(source, member.name, size).rstrip(b"\0")
        elif member.type == tarfile.XHDTYPE:
            overrides.update(_PAX_RECORD.findall(_read_record(source, member.name, size)))
        else:
            name = overrides.pop(b"path", b"").decode(errors="replace") or member.name
            if (digits := overrides.pop(b"size", b"")).isdigit():
                size = int(digits[:30])
            if member.isfile():
                yield name, size
            else:
                source.skip(size, name)
        source.skip(-size % _BLOCK, member.name)
    if overrides:
        source.refuse("is cut short: it ends after the name of a member")
    source.verify_end()


def _read_header(source: Source, first: bool) -> tarfile.TarInfo | None:
    """Return the next header; None at the end, where the original's archives just stop."""
    block = source.read_some(_BLOCK)
    if first and not block:
        source.refuse("is empty, or was already read to its end")
    if not any(block) and (len(block) == _BLOCK or not first):
        source.found_end_mark = bool(block)
        return None
    if first and block.startswith(b"\x1f\x8b"):
        source.refuse("is compressed; open it with gzip.open(path)")
    if first and block[8:].startswith(b'{"__metadata__"'):
        source.refuse("is a safetensors file, not a tar archive; Parameters.load reads Sampan's")
    if len(block) < _BLOCK:
        source.refuse(
            "is cut short, or is no tar archive" if first else "is cut short: it ends in a header"
        )
    try:
        member = tarfile.TarInfo.frombuf(block, "utf-8", "replace")
    except tarfile.HeaderError as error:
        source.refuse("is no tar archive" if first else f"has a damaged member header: {error}")
    if member.size < 0:
        source.refuse(f"gives {member.name!r} the size {member.size}")
    return member


def _read_record(source: Source, name: str, size: int) -> bytes:
    if size > _MAX_RECORD_BYTES:
        source.refuse(f"gives {name!r} {size} bytes, but the most is {_MAX_RECORD_BYTES}")
    return source.read(size, name)


def read_config(source: Source, name: str, size: int) -> ParameterConfig:
    """Read a member of `size` bytes that holds a parameter's settings."""
    message = _read_record(source, name, size)
    try:
        config = ParameterConfig.decode(message)
    except ValueError as error:
        source.refuse(f"has a damaged member {name!r}: {error}")
    shape = config.shape
    if (
        not config.name
        or len(shape) > _MAX_DIMS
        or min(shape) < 1
        or math.prod(shape) != config.size
    ):
        source.refuse(
            f"has a damaged member {name!r}: it gives the name {config.name!r}, the size "
            f"{config.size} and the shape {shape[:_MAX_DIMS]}"
        )
    return config
