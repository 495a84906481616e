"""Model folders: a value file for each parameter, the config, and `done`."""

import contextlib
import errno
import math
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from sampan import _core
from sampan._base import files
from sampan._errors import FormatError, ModelError
from sampan._formats import archive
from sampan._runtime.network import Record
from sampan._version import __version__
from sampan.legacy._jobs import log
from sampan.parameters import Parameters

_DONE, _CONFIG_NAME = "done", "path.txt"


def pass_folder(save_dir: str, pass_id: int, part: int | None = None) -> str:
    """Return the folder of a pass, or of a save within it."""
    return os.path.join(save_dir, f"pass-{pass_id:05}" + ("" if part is None else f"-{part:03}"))


def is_done(folder: str) -> bool:
    """Tell whether a folder was written to its end."""
    return os.path.isfile(os.path.join(folder, _DONE))


def require_done(folder: str) -> None:
    """Refuse a pass that was not saved, or only in part."""
    _require_present(folder)
    if not is_done(folder):
        raise FormatError(f"the folder {folder!r} has no file 'done', so it may be incomplete")


def _require_present(path: str) -> None:
    if not os.path.exists(path):
        raise OSError(errno.ENOENT, "No such model folder", path)


def load(
    folder: str,
    description: Record,
    values: _core.ParameterSet,
    strategy: str | None = None,
    skip: Sequence[str] = (),
) -> None:
    """Read a network's parameters from a folder, or from any file that `Parameters.load` reads.

    One that is absent is an error, or by `strategy` keeps its initial values ('rand') or is 'zero'.
    A command that has no flag for the strategy gives None.
    """
    _require_present(folder)
    log.info(f"Loading parameters from {folder}")
    held = None if os.path.isdir(folder) else Parameters.load(folder)
    found = {}
    for record in description["parameters"]:
        name, size = record["name"], math.prod(record["dims"])
        if name in skip:
            continue
        value = _read(folder, record) if held is None else _take(held, folder, record)
        if value is not None:
            found[name] = value
        elif strategy == "rand":
            log.info(f"{name} is not in the model, and keeps its initial values")
        elif strategy == "zero":
            log.info(f"{name} is not in the model, and starts at zero")
            found[name] = _core.Value.uninitialised(size)
            found[name].view()[:] = 0
        else:
            hint = ", or pass --load_missing_parameter_strategy=rand" if strategy else ""
            raise FormatError(
                f"the model {folder!r} has no parameter {name!r}; name the folder of one pass of "
                f"this network{hint}"
            )
    for name, value in found.items():  # only now, so that a bad model changes nothing
        values.set(name, value)


def _read(folder: str, record: Record) -> _core.Value | None:
    name, (rows, *row_shape) = record["name"], record["dims"]
    path, width = os.path.join(folder, name), math.prod(row_shape)
    if not os.path.isfile(path):
        from sampan.cluster._pserver import table_files

        return table_files.joined(folder, name, rows, width)
    with open(path, "rb") as file:
        return archive.Source(file).read_value_file(name, rows * width)


def _take(held: Parameters, path: str, record: Record) -> _core.Value | None:
    name, size = record["name"], math.prod(record["dims"])
    if name not in held:
        return None
    if (count := math.prod(held.get_shape(name))) != size:
        raise FormatError(f"{path!r} holds {count} values, but parameter {name!r} has {size}")
    held._require_fit(name, tuple(record["dims"]))
    return held._values.value(name)


def prepare(save_dir: str, description: Record) -> None:
    """Make `save_dir`, and fail now if a model could not be saved there."""
    for record in description["parameters"]:
        name = record["name"]
        if "/" in name or name in (".", "..", _DONE, _CONFIG_NAME) or len(name.encode()) > 255:
            raise ModelError(f"parameter {name!r} cannot be a model folder's file; rename it")
    os.makedirs(save_dir, exist_ok=True)
    files.check_writable(save_dir)


@contextlib.contextmanager
def writing(folder: str, config_files: Sequence[tuple[str, bytes]]) -> Iterator[str]:
    """Give a hidden folder for the values, which becomes `folder` if the block succeeds."""
    target = os.path.realpath(folder)
    if os.path.exists(target) and not os.path.isdir(target):
        raise OSError(errno.ENOTDIR, "Not a folder", folder)
    with files.staging(target) as hidden:
        os.makedirs(hidden)
        yield hidden
        notes = {_DONE: f"sampan version: {__version__}\n".encode()}
        if config_files:
            notes[_CONFIG_NAME] = os.fsencode(config_files[0][0])
        for name, contents in [*notes.items(), *config_files]:
            if not os.path.exists(os.path.join(hidden, name)):
                with open(os.path.join(hidden, name), "xb") as file:
                    file.write(contents)
        _replace(hidden, target)


def write_values(
    folder: str, description: Record, read: Callable[[str, int, int], Any], skip: Sequence[str] = ()
) -> None:
    """Write a file for each parameter, from the parts that `read(name, begin, count)` gives."""
    for record in description["parameters"]:
        if (name := record["name"]) not in skip:
            with open(os.path.join(folder, name), "xb") as file:
                archive.write_values(file, math.prod(record["dims"]), partial(read, name))


def _replace(hidden: str, target: str) -> None:
    if not os.path.exists(target):
        files.publish(hidden, target)
        return
    old = hidden.removesuffix(".partial") + ".old"
    os.rename(target, old)
    try:
        files.publish(hidden, target)
    except BaseException:
        os.rename(old, target)
        raise
    for name in set(os.listdir(old)).difference(os.listdir(target)):  # the user's own files
        os.rename(os.path.join(old, name), os.path.join(target, name))
    shutil.rmtree(old)


def remove(folder: str) -> None:
    """Delete a pass's folder, starting with what says that it is complete."""
    if is_done(folder) and not os.path.islink(folder):
        os.remove(os.path.join(folder, _DONE))
        shutil.rmtree(folder)
