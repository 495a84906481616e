"""Decorators that fill in omitted arguments of users' own layer functions."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from sampan._graph import names as _names
from sampan.activation import Base, Tanh
from sampan.attr import ParameterAttribute

__all__ = [
    "wrap_act_default",
    "wrap_bias_attr_default",
    "wrap_name_default",
    "wrap_param_attr_default",
    "wrap_param_default",
]

_Function = Callable[..., Any]
_Decorator = Callable[[_Function], _Function]
_Factory = Callable[[_Function], object]


def _filling(
    names: Sequence[str], factory: _Factory, unset: Callable[[object], bool]
) -> _Decorator:
    def decorate(function: _Function) -> _Function:
        parameters = inspect.signature(function).parameters.values()
        positional = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]

        @functools.wraps(function)
        def filled(*args: Any, **kwargs: Any) -> Any:
            given = list(args)
            for name in names:
                if name in positional[: len(given)]:
                    if unset(given[positional.index(name)]):
                        given[positional.index(name)] = factory(function)
                elif unset(kwargs.get(name)):
                    kwargs[name] = factory(function)
            return function(*given, **kwargs)

        return filled

    return decorate


def wrap_param_default(param_names: Sequence[str], default_factory: _Factory) -> _Decorator:
    """Give these arguments `default_factory(function)` where they are omitted or None."""
    return _filling(param_names, default_factory, lambda value: value is None)


def wrap_name_default(name_prefix: str | None = None, name_param: str = "name") -> _Decorator:
    """Give `name` the default `__<prefix>_<k>__`, counted for each decorated function."""
    return wrap_param_default(
        [name_param], lambda function: _names.next_name(name_prefix or function.__name__, function)
    )


def wrap_param_attr_default(
    param_names: Sequence[str] | None = None, default_factory: _Factory | None = None
) -> _Decorator:
    """Give `param_attr` the default `ParamAttr()`."""
    factory = default_factory or (lambda _: ParameterAttribute())
    return wrap_param_default(param_names or ["param_attr"], factory)


def wrap_bias_attr_default(
    param_names: Sequence[str] | None = None,
    default_factory: _Factory | None = None,
    has_bias: bool = True,
) -> _Decorator:
    """Make `bias_attr=True`, and None too if `has_bias`, a bias that starts at zero."""
    return _filling(
        param_names or ["bias_attr"],
        default_factory or (lambda _: ParameterAttribute(initial_std=0.0, initial_mean=0.0)),
        lambda value: value is True or (has_bias and value is None),
    )


def wrap_act_default(
    param_names: Sequence[str] | None = None, act: Base | None = None
) -> _Decorator:
    """Give `act` a default, which is Tanh unless another is named."""
    return wrap_param_default(param_names or ["act"], lambda _: act or Tanh())
