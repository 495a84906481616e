"""`sampan run`: starts a classic PaddlePaddle program, with Sampan standing for what it calls."""

import os
import shutil
import signal
import sys
from typing import NoReturn

from sampan._errors import ArgumentValueError, Error

_HELP = """\
usage: sampan run [--python 2|3] [--cpu] PROGRAM [ARGUMENTS]

Run a classic PaddlePaddle program unchanged. `paddle` and `py_paddle` can be imported, and the
commands `python`, `python2` and `paddle` stand for Sampan. Python 2 source is translated in memory.

PROGRAM is one of:
  FILE           a Python 2 or Python 3 script, or a shell script
  -m MODULE      a module, such as paddle.utils.plotcurve
  -c CODE        Python source
  -              Python source on standard input
  COMMAND        any command, such as `paddle train --config=net.conf` or `bash`

options:
  --python 2|3   take all of the program's files for this Python, instead of guessing for each
  --cpu          compute on the CPU even where the program says use_gpu=True
  -u             do not buffer Python's output
"""
_COMMANDS = os.path.join(os.path.dirname(os.path.dirname(__file__)), "legacy", "_bin")


def main(arguments: list[str]) -> int:
    """Replace this process by the program, so that signals and the exit status are its own."""
    environment = dict(os.environ)
    words = list(arguments)
    while words and (words[0] == "--cpu" or words[0].partition("=")[0] == "--python"):
        if words[0] == "--cpu":
            environment["_SAMPAN_CPU_ONLY"] = "1"
            del words[0]
            continue
        _, equals, version = words.pop(0).partition("=")
        version = version if equals or not words else words.pop(0)
        if version not in ("2", "3"):
            raise ArgumentValueError(f"--python is {version!r}, but must be 2 or 3")
        environment["SAMPAN_PYTHON_VERSION"] = version
    if words[:1] == ["--"]:
        del words[0]
    if words[:1] in (["-h"], ["--help"]) or (not words and sys.stdin.isatty()):
        print(_HELP, end="", file=sys.stdout if words else sys.stderr)
        return 0 if words else 2
    return _become(words, environment)


def _become(words: list[str], environment: dict[str, str]) -> NoReturn:
    environment["PATH"] = _COMMANDS + os.pathsep + environment.get("PATH", os.defpath)
    environment["SAMPAN_PYTHON"] = sys.executable
    # Programs number words in the order of a set, and count on the same order in the next run.
    environment.setdefault("PYTHONHASHSEED", "0")
    command = _command(words, environment["PATH"])
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # by Python; `yes | head` needs them back
        signal.signal(ignored, signal.SIG_DFL)
    os.execve(command[0], command, environment)


def _command(words: list[str], search_path: str) -> list[str]:
    python = [os.path.join(_COMMANDS, "python"), *words]
    if not words or words[0].startswith("-"):
        return python
    program = words[0]
    if not os.path.isfile(program):
        if found := shutil.which(program, path=search_path):
            return [found, *words[1:]]
        if os.path.isdir(program) or os.path.exists(program):  # the latter: a pipe
            return python
        raise Error(f"{program} is neither a file nor a command")
    with open(program, "rb") as file:
        line = file.readline(4096)
    if line.startswith(b"\x7fELF"):
        return words
    interpreter = os.fsdecode(line[2:]).split() if line.startswith(b"#!") else []
    if program.endswith(".py") or any("python" in word for word in interpreter):
        return python
    if not interpreter and not program.endswith((".sh", ".bash")):
        return python
    if line.endswith(b"\r\n"):
        raise Error(f"{program} has Windows line endings (CRLF), which a shell cannot read")
    name, *options = interpreter or ["bash"]
    # An old script may name a place that this system lacks, such as /bin/env.
    found = shutil.which(name) or shutil.which(os.path.basename(name), path=search_path)
    if found is None:
        raise Error(f"{program} needs {name}, which is not installed")
    return [found, *options, *words]
