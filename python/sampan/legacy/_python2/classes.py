"""Gives classes written for Python 2 the special methods that Python 3 calls."""

import builtins
import operator
from collections.abc import Callable
from typing import Any

_RENAMED = {
    "__div__": "__truediv__",
    "__idiv__": "__itruediv__",
    "__nonzero__": "__bool__",
    "__rdiv__": "__rtruediv__",
    "next": "__next__",
}
_COMPARISONS = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__")


def build_class(*arguments: Any, **keywords: Any) -> Any:
    """Stand for `__build_class__`, which every `class` statement calls."""
    made = builtins.__build_class__(*arguments, **keywords)
    if not isinstance(made, type):
        return made
    own = dict(vars(made))
    for old, new in _RENAMED.items():
        if callable(own.get(old)) and new not in own:
            setattr(made, new, _forwarding(old))
    if "__cmp__" in own:
        for name in set(_COMPARISONS).difference(own):
            setattr(made, name, _comparing(getattr(operator, name)))
    if "__eq__" in own and own.get("__hash__") is None:  # it did not make a class unhashable
        made.__hash__ = made.__mro__[1].__hash__  # type: ignore[method-assign]
    return made


def _forwarding(name: str) -> Callable[..., Any]:
    convert: Callable[[Any], Any] = bool if name == "__nonzero__" else lambda result: result
    return lambda self, *arguments: convert(getattr(self, name)(*arguments))


def _comparing(test: Callable[[int, int], bool]) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        order = self.__cmp__(other)
        return order if order is NotImplemented else test(order, 0)

    return method
