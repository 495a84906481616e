"""Runs config files. The names in `__all__` up to `model_type` need no import in a config."""

import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

from sampan._base.checks import Checks
from sampan._errors import ArgumentValueError
from sampan._graph import names as _names
from sampan.legacy import _aliases, _python2, _user_code
from sampan.legacy._config import settings, state
from sampan.legacy._config.result import TrainerConfig
from sampan.legacy._config.state import logger

__all__ = [  # noqa: RUF022
    "Import",
    "Inputs",
    "Outputs",
    "Settings",
    "cluster_config",
    "default_decay_rate",
    "default_device",
    "default_gradient_clipping_threshold",
    "default_initial_mean",
    "default_initial_smart",
    "default_initial_std",
    "default_initial_strategy",
    "default_momentum",
    "default_num_batches_regularization",
    "get_config_arg",
    "model_type",
    "logger",
    "parse_config",
    "parse_config_and_serialize",
]
_PREDEFINED = __all__[: __all__.index("model_type") + 1]
_TRUTHS = {"1": True, "true": True, "0": False, "false": False}
_MAX_IMPORTS = 1000


_aliases.configure_logging()


def parse_config(
    trainer_config: str | os.PathLike[str] | Callable[[], object], config_arg_str: str | None = ""
) -> TrainerConfig:
    """Run a config file or a function, with arguments `k1=v1,k2=v2`. No data is read."""
    parse = state.State(_arguments_of(config_arg_str or ""), root=sys._getframe())
    parse.namespace.update({name: globals()[name] for name in _PREDEFINED}, __name__="__config__")
    folder = os.getcwd()
    sys.path.insert(0, folder)
    try:
        with state.parsing(parse):
            if callable(trainer_config):
                # As in a file, but what the function's module defines stays.
                for name in _PREDEFINED:
                    getattr(trainer_config, "__globals__", {}).setdefault(name, globals()[name])
                trainer_config()
            else:
                _run(os.fspath(trainer_config))
    finally:
        if folder in sys.path:
            sys.path.remove(folder)
    return TrainerConfig(parse)


def parse_config_and_serialize(trainer_config: str, config_arg_str: str | None = "") -> bytes:
    """Return the result of `parse_config` as bytes."""
    return parse_config(trainer_config, config_arg_str).SerializeToString()


def _arguments_of(text: str) -> dict[str, str]:
    arguments = {}
    for item in filter(str.strip, text.split(",")):
        name, equals, value = item.partition("=")
        if not equals:
            raise ArgumentValueError(f"config_args holds {item!r}, but must read k1=v1,k2=v2")
        arguments[name.strip()] = value.strip()
    return arguments


def _run(path: str) -> None:
    parse = state.current()
    parse.files.append(path)
    parse.namespace["__file__"] = path
    with _user_code.marking():
        _python2.run_file(path, parse.namespace)


def get_config_arg(name: str, type: Callable[[Any], Any], default: Any = None) -> Any:
    """Return a value of `--config_args`, or else `default`, converted to `type`."""
    text = _user_code.string_for(
        sys._getframe(1).f_globals, state.current().arguments.get(name, "")
    )
    checks = Checks(f"get_config_arg({name!r})")
    if type is bool:
        if text and text.lower() not in _TRUTHS:
            raise checks.error(f"the value is {text!r}, but must be 1, true, 0 or false")
        return _TRUTHS[text.lower()] if text else default
    try:
        return type(text or default)
    except (TypeError, ValueError) as error:
        if not text and default is None:
            raise checks.error(f"there is no default, so pass --config_args={name}=...") from None
        raise checks.error(f"the value is {text or default!r}: {error}") from None


def Inputs(*names: str) -> None:  # noqa: N802
    """Append to the inputs. The data layers may be defined later."""
    parse = state.current()
    parse.inputs += [Checks("Inputs").text("a name", name) for name in names]


def Outputs(*names: str) -> None:  # noqa: N802
    """Append to the outputs. The layers may be defined later."""
    state.current().outputs += [Checks("Outputs").text("a name", name) for name in names]


def Settings(**given: Any) -> None:  # noqa: N802
    """Set keys of `opt_config` directly."""
    state.current().settings.update(settings.checked(Checks("Settings"), given))


def Import(file: str, local_args: Mapping[str, Any] | None = None) -> None:  # noqa: N802
    """Run another config, found from the folder of this one, after defining `local_args`."""
    parse = state.current()
    if len(parse.files) >= _MAX_IMPORTS:
        raise Checks("Import").error(f"a config can import at most {_MAX_IMPORTS} files")
    importer = parse.namespace.get("__file__", "")
    parse.namespace.update(local_args or {})
    try:
        _run(os.path.join(os.path.dirname(importer), file))
    finally:
        parse.namespace["__file__"] = importer


def _default(key: str, low: float) -> Callable[[float], None]:
    def set_default(value: float) -> None:
        number = Checks(f"default_{key}").real("the value", value, low)
        state.current().note_importers()
        # In a v2 program, how parameters are updated is for its optimizer alone to say.
        if state.in_parse() or key.startswith("initial_"):
            whole = key == "initial_strategy"
            _names.namespace().parameter_defaults[key] = int(number) if whole else number

    set_default.__doc__ = f"Give `{key}` to the parameters made from now on that do not set it."
    return set_default


default_momentum = _default("momentum", 0)
default_decay_rate = _default("decay_rate", 0)
default_gradient_clipping_threshold = _default("gradient_clipping_threshold", -float("inf"))
default_initial_mean = _default("initial_mean", -float("inf"))
default_initial_std = _default("initial_std", 0)
default_initial_strategy = _default("initial_strategy", 0)
default_initial_smart = _default("initial_smart", 0)


def default_num_batches_regularization(value: int) -> None:
    """Accept 1: parameters are regularised in every batch."""
    if value != 1:
        raise Checks("default_num_batches_regularization").error(
            f"the value is {value!r}, but can only be 1, since every batch is regularised"
        )


def default_device(device: int) -> None:
    """Give `device` to the layers made from now on that do not set it; see `ExtraAttr`."""
    if state.in_parse():
        _names.namespace().default_device = device


def cluster_config(**options: object) -> None:
    """Accept the settings of a launcher, which never reached the trainer."""


def model_type(name: str) -> None:
    """Accept 'nn' and 'recurrent_nn', between which the layers decide."""
    Checks("model_type").choice("the name", name, ["nn", "recurrent_nn"])
