"""A folder of records, and perhaps a program. Nothing outside the folder is read or written."""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from typing import IO

from sampan._base import files
from sampan._errors import ArgumentValueError, FormatError, ModelNotImplementedError, warn_once
from sampan._formats import model_file
from sampan.legacy.fluid._files import records
from sampan.legacy.fluid._files.programs import SavedModel, decode_model
from sampan.legacy.fluid._run.value import Value
from sampan.legacy.fluid._types import VarType
from sampan.legacy.fluid.framework import Variable

MODEL_FILE = model_file.FLUID_PROGRAM
LARGEST_PROGRAM = 64 << 20


class NotCoveredError(FormatError, ModelNotImplementedError):
    """A file with an op that Sampan does not run."""


def is_persistable(var: Variable) -> bool:
    """Tell whether a variable is a tensor that lives in the scope, and so has a record."""
    return bool(var.persistable) and var.type == VarType.LOD_TENSOR


def _is_inside(folder: str, name: str) -> bool:
    if os.path.isabs(name) or os.pardir in name.split(os.sep) or "\0" in name:
        return False
    root = os.path.realpath(folder)
    return os.path.realpath(os.path.join(root, name)).startswith(os.path.join(root, ""))


@contextlib.contextmanager
def _reading(folder: str, name: str) -> Iterator[tuple[IO[bytes], int]]:
    """Give a file and its size, and blame it for whatever goes wrong in the block."""
    path = os.path.join(folder, name)
    if not _is_inside(folder, name):
        raise FormatError(
            f"{name!r} leads out of the folder {folder or '.'!r}, by its name or by a link"
        )
    if not stat.S_ISREG(os.stat(path).st_mode):  # a pipe would never answer
        raise FormatError(f"{path!r} is not a regular file")
    with open(path, "rb") as stream:
        try:
            yield stream, os.fstat(stream.fileno()).st_size
        except ModelNotImplementedError as error:
            raise NotCoveredError(f"the file {path!r} has {error}") from None
        except (ValueError, LookupError, TypeError) as error:
            raise FormatError(f"the file {path!r} is damaged, or does not fit: {error}") from None


def _named(folder: str, filename: files.Path) -> tuple[str, str]:
    """Return the folder and the name of a file that the caller has chosen, wherever that is."""
    return os.path.split(os.path.join(folder, files.path_name("filename", filename)))


def read_values(
    folder: str, variables: Iterable[Variable], filename: str | None
) -> dict[str, Value]:
    """Read a file for each variable, or one file with their records in the order of their names."""
    ordered = sorted(variables, key=lambda var: var.name)
    groups = [((folder, var.name), [var]) for var in ordered]
    if filename is not None and ordered:
        groups = [(_named(folder, filename), ordered)]
    values: dict[str, Value] = {}
    owners: dict[str, str] = {}  # or many names for one file would take memory without bound
    for place, group in groups:
        with _reading(*place) as (stream, size):
            name = group[0].name
            if (owner := owners.setdefault(os.path.realpath(stream.name), name)) != name:
                raise ValueError(f"it stands for both {owner!r} and {name!r}")
            values |= {var.name: records.read(stream, size, var) for var in group}
            if rest := size - stream.tell():
                raise ValueError(
                    f"{rest:,} bytes follow the last record, that of {group[-1].name!r}"
                )
    return values


def _check_size(size: int) -> None:
    if size > LARGEST_PROGRAM:
        raise ValueError(f"it has {size:,} bytes, and a program at most {LARGEST_PROGRAM:,}")


def warn_if_unreadable(contents: bytes) -> None:
    """Say so if a program is beyond what `read_model` takes. The original may still read it."""
    try:
        _check_size(len(contents))
        decode_model(contents)
    except (ValueError, ModelNotImplementedError) as error:
        warn_once(f"save_inference_model: Sampan will not load this model: {error}")


def read_model(
    folder: str, model_filename: str | None, params_filename: str | None
) -> tuple[SavedModel, dict[str, Value]]:
    """Read an inference model and its values."""
    with _reading(*_named(folder, model_filename or MODEL_FILE)) as (stream, size):
        _check_size(size)
        model = decode_model(stream.read(size))
    variables = {var.name: var for var in model.program.list_vars() if is_persistable(var)}
    try:
        return model, read_values(folder, variables.values(), params_filename)
    except PermissionError:
        raise
    except OSError as error:
        hint = (
            ""
            if params_filename
            else ". If its parameters are in one file, give that file's name as params_filename, "
            "or to `sampan convert` as --params-filename"
        )
        raise FormatError(
            f"the model needs the file {error.filename!r}: {error.strerror}{hint}"
        ) from None


def write(
    folder: str,
    values: Mapping[str, Value],
    filename: str | None,
    others: Mapping[str, bytes] | None = None,
) -> None:
    """Write what `read_values` reads. No old file is replaced until all new ones are complete."""
    contents: dict[str, list[Value] | bytes] = {}
    if filename is None:
        for name, value in values.items():
            if not _is_inside(folder, name):
                raise ArgumentValueError(f"the variable {name!r} would be saved outside {folder!r}")
            contents[os.path.join(folder, name)] = [value]
    elif values:
        contents[os.path.join(*_named(folder, filename))] = [values[x] for x in sorted(values)]
    for name, other in (others or {}).items():
        if contents.setdefault(os.path.join(*_named(folder, name)), other) is not other:
            raise ArgumentValueError(f"the program and parameters would both be saved as {name!r}")
    os.makedirs(folder or ".", exist_ok=True)
    with contextlib.ExitStack() as stack:
        staged = {}
        for path, content in contents.items():
            if os.path.lexists(path) and not os.path.isfile(path):
                raise ArgumentValueError(
                    f"{path!r} is not a regular file, so it cannot be replaced"
                )
            files.check_not_protected(path)
            os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
            staged[path] = stack.enter_context(files.staging(path))
            with open(staged[path], "xb") as stream:
                with contextlib.suppress(OSError):  # no old file, or a file system without modes
                    os.fchmod(stream.fileno(), os.stat(path).st_mode)
                if isinstance(content, bytes):
                    stream.write(content)
                else:
                    for value in content:
                        records.write(stream, value)
        for path, temporary in staged.items():
            files.publish(temporary, path)
