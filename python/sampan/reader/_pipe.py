"""A reader of a command's output."""

import contextlib
import io
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

from sampan._base.checks import Reader, check_function, check_type, whole_number
from sampan._errors import ArgumentTypeError, ArgumentValueError, DataError, FormatError


def pipe_reader(
    left_cmd: str,
    parser: Callable[[Any], Iterable[Any]],
    bufsize: int = 8192,
    file_type: str = "plain",
    cut_lines: bool = True,
    line_break: str = "\n",
) -> Reader:
    """Return a reader that runs a command on each pass and parses what it prints.

    `left_cmd` is split at spaces; no shell sees it. Its output is inflated if `file_type` is
    "gzip". `parser` gets a list of whole lines (without `cut_lines`, up to `bufsize` bytes) and
    returns a list of items. A command that fails raises `DataError`; a dropped pass kills it.
    """
    check_type("pipe_reader", "left_cmd", left_cmd, str)
    check_function("pipe_reader", "parser", parser)
    if file_type not in ("plain", "gzip"):
        raise ArgumentTypeError(
            f"pipe_reader: file_type must be 'plain' or 'gzip', got {file_type!r}"
        )
    if not left_cmd.split():
        raise ArgumentValueError("pipe_reader: left_cmd is empty")
    if cut_lines and not (isinstance(line_break, str) and line_break):
        raise ArgumentValueError(f"pipe_reader: line_break must be some text, got {line_break!r}")
    size = whole_number("pipe_reader", "bufsize", bufsize, 1)

    def piped() -> Iterator[Any]:
        with contextlib.closing(_output(left_cmd, size, file_type == "gzip")) as blocks:
            for piece in _lines(blocks, line_break, left_cmd) if cut_lines else blocks:
                yield from parser(piece)

    return piped


def _output(command: str, size: int, inflate: bool) -> Generator[bytes, None, None]:
    import gzip
    import subprocess
    import zlib

    with subprocess.Popen(command.split(), stdout=subprocess.PIPE) as process:
        assert isinstance(process.stdout, io.BufferedReader)
        stream = gzip.GzipFile(fileobj=process.stdout) if inflate else process.stdout
        try:
            while block := stream.read1(size):
                yield block
            status = process.wait()
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise FormatError(
                f"pipe_reader: the output of `{command}` is not whole gzip data ({error})"
            ) from None
        finally:
            process.kill()
    if status:
        raise DataError(f"pipe_reader: `{command}` failed with exit status {status}")


def _lines(blocks: Iterable[bytes], line_break: str, command: str) -> Iterator[list[str]]:
    mark = line_break.encode()
    pending = bytearray()
    count = 0

    def decoded(data: bytearray) -> list[str]:
        try:
            return data.decode("utf-8" if count else "utf-8-sig").split(line_break)
        except UnicodeDecodeError as error:
            line = count + data.count(mark, 0, error.start) + 1
            raise FormatError(
                f"pipe_reader: line {line} of the output of `{command}` is not UTF-8; "
                "pass cut_lines=False to get bytes"
            ) from None

    for block in blocks:
        searched = max(len(pending) - len(mark) + 1, 0)
        pending += block
        if pending.find(mark, searched) >= 0:
            end = len(pending) - len(pending.split(mark)[-1])
            lines = decoded(pending[:end])[:-1]
            del pending[:end]
            count += len(lines)
            yield lines
    if pending:
        yield decoded(pending)
