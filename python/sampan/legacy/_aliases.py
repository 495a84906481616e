"""The classic import paths. Each gives the very module that Sampan has under another name."""

import importlib
import importlib.abc
import importlib.util
import logging
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import NoReturn

from sampan._errors import ModelError

# A classic name and all that is below it. The longest match decides.
_HOMES = {
    "paddle": "sampan.legacy._paddle",
    "paddle.dataset": "sampan.dataset",
    "paddle.dataset.image": "sampan.image",
    "paddle.fluid": "sampan.legacy.fluid",
    "paddle.proto": "sampan.legacy.proto",
    "paddle.reader": "sampan.reader",
    "paddle.trainer": "sampan.legacy.trainer",
    "paddle.trainer_config_helpers": "sampan.legacy.trainer_config_helpers",
    "paddle.utils": "sampan.legacy.utils",
    "paddle.utils.plot": "sampan.plot",
    "paddle.v2": "sampan",
    "paddle.v2.config_base": "sampan.legacy._paddle.config_base",
    "paddle.v2.fluid": "sampan.legacy.fluid",
    "py_paddle": "sampan.legacy.py_paddle",
}
_LOG_FORMAT = "[%(levelname)s %(asctime)s %(filename)s:%(lineno)s] %(message)s"


def install() -> None:
    """Make `paddle` and `py_paddle` importable, ahead of any installed package of those names."""
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())


def own_name(name: str) -> str | None:
    """Return Sampan's name for a classic module, or None if `name` is not a classic one."""
    prefix = name
    while prefix and prefix not in _HOMES:
        prefix = prefix.rpartition(".")[0]
    return _HOMES[prefix] + name.removeprefix(prefix) if prefix else None


def configure_logging() -> None:
    """Give the root logger the handler without which many classic programs would be silent."""
    logging.basicConfig(format=_LOG_FORMAT)
    logger = logging.getLogger("paddle")
    if logger.level == logging.NOTSET:
        logger.setLevel(logging.INFO)
    vars(logger)["fatal"] = _fatal


def _fatal(message: object, *arguments: object) -> NoReturn:
    # Programs call it to stop, and go on to use what they have just found to be missing.
    raise ModelError(str(message) % arguments if arguments else str(message))


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        home = own_name(name)
        found = importlib.util.find_spec(home) if home else None
        if found is None:
            return None
        is_package = found.submodule_search_locations is not None
        return ModuleSpec(name, _Loader(found.name), origin=found.origin, is_package=is_package)


class _Loader(importlib.abc.Loader):
    def __init__(self, home: str) -> None:
        self._home = home

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ == "paddle.v2":
            configure_logging()
        # The import system hands out whatever it then finds under the name.
        sys.modules[module.__name__] = importlib.import_module(self._home)
