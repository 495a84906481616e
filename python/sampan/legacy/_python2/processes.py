"""Python 2's child processes, whose pipes carried byte strings."""

import io
import os
import subprocess
from collections.abc import Iterator
from typing import Any

from sampan.legacy._python2 import files
from sampan.legacy._python2.strings import from_bytes, native, to_bytes

PYTHON2 = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_bin", "python2")


class Popen(subprocess.Popen):  # type: ignore[type-arg]
    """`subprocess.Popen`."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self._translates = keywords.pop("universal_newlines", False)
        super().__init__(*arguments, **keywords)
        for name in ("stdin", "stdout", "stderr"):
            if (pipe := getattr(self, name)) is not None:
                output = _AnyLineEnds if self._translates else files.File
                setattr(self, name, (_Unbuffered if name == "stdin" else output)(pipe))

    def communicate(self, input: Any = None, timeout: float | None = None) -> Any:
        """Send `input`, and return all that the process writes."""
        outputs: Any = super().communicate(to_bytes(input), timeout)
        if self._translates:
            outputs = [data and files.with_newlines(data) for data in outputs]
        return tuple(map(from_bytes, outputs))


class _AnyLineEnds(files.File):
    """A pipe from which every line end is read as a newline."""

    def __init__(self, pipe: Any) -> None:
        super().__init__(io.TextIOWrapper(pipe, "ascii", "surrogateescape"))

    def __iter__(self) -> Iterator[str]:
        return map(str, self._stream)

    def read(self, size: int = -1) -> Any:
        return to_bytes(self._stream.read(size))


class _Unbuffered(files.File):
    """Programs write a line and wait for the answer, since pipes had no buffer by default."""

    def write(self, data: Any) -> Any:
        count = super().write(data)
        self.flush()
        return count


def check_output(*arguments: Any, **keywords: Any) -> Any:
    """Do `subprocess.check_output`."""
    return native(subprocess.check_output(*arguments, **keywords))


def status_and_output(cmd: str) -> tuple[int, Any]:
    """Do `commands.getstatusoutput`, whose status was that of `wait`."""
    pipe = open_pipe(f"{{ {cmd}; }} 2>&1")
    output = from_bytes(pipe.read())
    return pipe.close() or 0, output.removesuffix("\n")


class _Pipe(files.File):
    def __init__(self, command: str, reads: bool) -> None:
        ends: Any = {"stdout" if reads else "stdin": subprocess.PIPE}
        self._process = subprocess.Popen(command, shell=True, **ends)
        super().__init__(self._process.stdout or self._process.stdin)

    def close(self) -> int | None:
        """Wait for the command, and return its status as `wait` gives it, or None for success."""
        self._stream.close()
        code = self._process.wait()
        return (code << 8 if code > 0 else -code) or None

    def __exit__(self, *exception: object) -> None:
        self.close()


def open_pipe(command: str, mode: str = "r", bufsize: int = -1) -> _Pipe:
    """Do `os.popen`."""
    return _Pipe(command, mode.startswith("r"))
