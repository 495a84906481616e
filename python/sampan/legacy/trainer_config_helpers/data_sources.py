"""Where a config's data comes from."""

import os
import pickle
from collections.abc import Mapping, Sequence
from typing import Any

from sampan._base.checks import Checks
from sampan.legacy._config import state

__all__ = ["define_py_data_sources2"]

_Files = str | os.PathLike[str] | Sequence[str] | None
_Arguments = Mapping[str, Any] | None


def define_py_data_sources2(
    train_list: _Files,
    test_list: _Files,
    module: str | Sequence[str],
    obj: str | Sequence[str],
    args: _Arguments | Sequence[_Arguments] = None,
) -> None:
    """Name the provider `module.obj`, and the lists whose lines it is called with.

    Args:
        train_list: The path of a text file, a Python list of the lines themselves, or None.
        test_list: Likewise.
        module: A module's name. This and the rest may be a pair, for training and for testing.
        obj: The name of a function with the decorator `@provider`.
        args: A dict that can be pickled, which the provider's `init_hook` gets as keywords.
    """
    checks, parse = Checks("define_py_data_sources2"), state.current()
    if train_list is None and test_list is None:
        raise checks.error("train_list and test_list are both None")

    def source(argument: str, files: _Files, side: int) -> state.DataConfig | None:
        if files is None:
            return None
        names, function, keywords = (
            value[side] if isinstance(value, list | tuple) and len(value) == 2 else value
            for value in (module, obj, args)
        )
        return state.DataConfig(
            _files(checks, argument, files),
            checks.text("module", names),
            checks.text("obj", function),
            _pickled(checks, keywords or {}),
        )

    parse.train_data = source("train_list", train_list, 0) or parse.train_data
    parse.test_data = source("test_list", test_list, 1) or parse.test_data


def _files(checks: Checks, argument: str, files: object) -> str | list[str]:
    if isinstance(files, list | tuple):
        return [str(name) for name in files]
    if isinstance(files, str | os.PathLike):
        return os.fsdecode(files)
    raise checks.wrong_type(argument, files, "the path of a list file, a list of names, or None")


def _pickled(checks: Checks, keywords: object) -> bytes:
    if not isinstance(keywords, Mapping):
        raise checks.wrong_type("args", keywords, "a dict")
    try:
        return pickle.dumps(dict(keywords))
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise checks.error(f"args cannot be pickled: {error}") from None
