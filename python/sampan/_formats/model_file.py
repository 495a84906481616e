"""Sampan's own files (docs/files.md), whose bytes the engine reads and writes."""

import contextlib
import json
import os
import shlex
import stat
from collections.abc import Iterator
from typing import Any

from sampan import _core
from sampan._base.files import Path, check_not_protected, is_special, open_inflated, path_name
from sampan._errors import ArgumentTypeError, ArgumentValueError, Error, FormatError

FLUID_PROGRAM = "__model__"
KIND_NAMES = {
    _core.FileKind.model: "a model",
    _core.FileKind.parameters: "a parameter file",
    _core.FileKind.checkpoint: "a checkpoint",
}
_READERS = {
    _core.FileKind.model: "Model.load",
    _core.FileKind.parameters: "Parameters.load",
    _core.FileKind.checkpoint: "SGD.load_checkpoint or Parameters.load",
}


def starts_as_safetensors(path: str) -> bool:
    """Tell a file with a length and then JSON from an archive, which begins with a name."""
    with open(path, "rb") as file:
        start = file.read(9)
    return start[4:] == b"\0\0\0\0{"


def read(path: str, kind: _core.FileKind | None = None) -> _core.ModelFile:
    """Read and verify a whole file, which must be of this kind if one is given."""
    if stat.S_ISFIFO(os.stat(path).st_mode):  # its size is known only at its end
        with open(path, "rb") as pipe:
            file = _core.ModelFile.from_bytes(pipe.read())
    else:
        refuse_fluid_model(path)
        _refuse_merged_model(path)
        _refuse_archive(path)
        file = _core.ModelFile.load(os.fsencode(path))
    if kind is not None and file.kind != kind:
        raise FormatError(
            f"the file {path!r} is {KIND_NAMES[file.kind]}, not {KIND_NAMES[kind]}; read it with "
            f"{_READERS[file.kind]}"
        )
    return file


def refuse_fluid_model(path: str) -> None:
    """Point to `sampan convert` if this is the folder or the program of a saved Fluid model."""
    is_program = os.path.basename(path) == FLUID_PROGRAM and not os.path.isdir(path)
    folder = (os.path.dirname(path) or os.curdir) if is_program else path
    program = os.path.join(folder, FLUID_PROGRAM)
    if os.path.isfile(program) and not starts_as_safetensors(program):
        raise FormatError(
            f"{path!r} is a saved Fluid model; make a model file of it with `sampan convert "
            f"{shlex.quote(folder)} --output model.sampan`"
        )


def _refuse_archive(path: str) -> None:
    if not os.path.isfile(path) or starts_as_safetensors(path):
        return
    start = b""
    with contextlib.suppress(Error), open_inflated(path) as stream:
        start = stream.read(262)
    if start[257:] == b"ustar":
        raise FormatError(
            f"the file {path!r} is a tar archive. A classic one holds parameters and no network: "
            "read it with Parameters.load, and make a model with Model(output_layer, parameters)"
        )


def _refuse_merged_model(path: str) -> None:
    """It too starts with a length and JSON, and would be called damaged."""
    if not os.path.isfile(path):
        return
    with open(path, "rb") as file:
        if file.read(17)[8:] == b'{"layers"':
            raise FormatError(
                f"the file {path!r} is a merged model, which only the C library reads; Model.save, "
                "or `sampan convert PASS_FOLDER --config CONFIG`, writes a file that both read"
            )


def target(who: str, path: Path) -> bytes:
    """Return a path to save to, as the engine takes it."""
    name = path_name(who, path)
    if is_special(name):
        raise ArgumentValueError(f"{who}: {name!r} is not a regular file, so it cannot be replaced")
    check_not_protected(name)
    return os.fsencode(name)


@contextlib.contextmanager
def interpreting(title: str) -> Iterator[None]:
    """Blame the file for whatever goes wrong while its JSON is taken apart."""
    try:
        yield
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise FormatError(f"{title} is damaged ({type(error).__name__}: {error})") from error


def description_of(file: _core.ModelFile) -> dict[str, Any]:
    """Return the network of a model or checkpoint. Call it while `interpreting` the file."""
    _core.check_model(file.description)
    description: dict[str, Any] = json.loads(file.description)
    for key, kind in (("inputs", list), ("parameters", list), ("levels", dict)):
        description[key] = kind(description.get(key) or ())
    return description


def to_json(who: str, metadata: Any) -> str:
    """Return a user's metadata as JSON. NumPy's numbers and arrays count as Python's."""

    def plain(value: Any) -> Any:
        if type(value).__module__ == "numpy" and type(item := value.tolist()) is not type(value):
            return item
        raise TypeError(f"it holds a {type(value).__name__}")

    needs = f"{who}: metadata must be made of dicts, lists, strings, finite numbers and None"
    try:
        return json.dumps(metadata, allow_nan=False, default=plain, separators=(",", ":"))
    except TypeError as error:
        raise ArgumentTypeError(f"{needs} ({error})") from None
    except (ValueError, RecursionError) as error:
        raise ArgumentValueError(f"{needs} ({error})") from None
