"""Python 2's arithmetic, order and hashes."""

import decimal
import functools
import math
import numbers
import sys
from collections.abc import Callable, Iterable
from typing import Any

from sampan.legacy._python2.strings import has_escapes, to_bytes

_WORD = 2**64


def is_numpy(value: object) -> bool:
    """Tell whether `value` is a NumPy array or scalar, without importing NumPy."""
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, (numpy.ndarray, numpy.generic))


def scalar(value: Any) -> Any:
    """Unwrap an array of one element, which NumPy used to accept as a number."""
    return value.flat[0] if is_numpy(value) and value.ndim and value.size == 1 else value


def _is_integral(value: Any) -> bool:
    if isinstance(value, int):
        return True
    if isinstance(value, (list, tuple, range)):  # NumPy makes an array of it
        return all(map(_is_integral, value))
    return is_numpy(value) and value.dtype.kind in "biu"


def _floors(left: Any, right: Any) -> bool:
    if isinstance(left, float) or isinstance(right, float):
        return False
    if isinstance(left, int) and isinstance(right, int):
        return True
    return (is_numpy(left) or is_numpy(right)) and _is_integral(left) and _is_integral(right)


def divide(left: Any, right: Any) -> Any:
    """Do `left / right`, which rounds down between integers and between arrays of them."""
    if type(left) is int is type(right):
        return left // right
    return left // right if _floors(left, right) else left / right


def divide_in_place(left: Any, right: Any) -> Any:
    """Do `left /= right`, and return the result."""
    if _floors(left, right):
        left //= right
    else:
        left /= right
    return left


def divide_attribute(owner: Any, name: str, right: Any) -> None:
    """Do `owner.name /= right`."""
    setattr(owner, name, divide_in_place(getattr(owner, name), right))


def divide_item(container: Any, key: Any, right: Any) -> None:
    """Do `container[key] /= right`."""
    container[key] = divide_in_place(container[key], right)


def store_item(value: Any, container: Any, key: Any) -> None:
    """Do `container[key] = value`, where an array of one element could stand for a number."""
    try:
        container[key] = value
    except (TypeError, ValueError):
        if not is_numpy(container) or scalar(value) is value:
            raise
        container[key] = scalar(value)


def _number(kind: type) -> Callable[..., Any]:
    def convert(*arguments: Any, **keywords: Any) -> Any:
        try:
            return kind(*arguments, **keywords)
        except TypeError:
            if not any(map(is_numpy, arguments)):
                raise
        return kind(*map(scalar, arguments), **keywords)

    return convert


to_int = _number(int)
to_float = _number(float)


def round_away(number: Any, ndigits: int = 0) -> float:
    """Do `round`, which gave a float and took halves away from zero."""
    value: float = to_float(number)
    if not math.isfinite(value) or abs(ndigits) > 400:
        return round(value, ndigits)
    context = decimal.Context(prec=1000, rounding=decimal.ROUND_HALF_UP)
    return float(context.quantize(decimal.Decimal(value), decimal.Decimal(f"1e{-int(ndigits)}")))


def _rank(value: object) -> tuple[int, str]:
    if value is None:
        return 0, ""
    return (1, "") if isinstance(value, numbers.Number) else (2, type(value).__name__)


def compare(left: Any, right: Any) -> int:
    """Do `cmp`: None is least, then come numbers, then the other types by their names."""
    try:
        return bool(left > right) - bool(left < right)
    except TypeError:
        if isinstance(left, complex) or isinstance(right, complex):
            raise
    if _rank(left) != _rank(right):
        return compare(_rank(left), _rank(right))
    if isinstance(left, dict):
        return compare(len(left), len(right)) or compare(
            sort_copy(left.items()), sort_copy(right.items())
        )
    if isinstance(left, (list, tuple)):
        return next(filter(None, map(compare, left, right)), compare(len(left), len(right)))
    return compare(id(left), id(right))


def ordering(test: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Extend an operator such as `<` to any two values."""

    def extended(left: Any, right: Any) -> Any:
        try:
            return test(left, right)
        except TypeError:
            if getattr(left, "ndim", 0) or getattr(right, "ndim", 0):
                raise
        return test(compare(left, right), 0)

    return extended


_any_order = functools.cmp_to_key(compare)


def _positions(items: list[Any], key: Any) -> tuple[range, list[Any]]:
    # A key function runs once for each item, even if the keys are then compared twice.
    return range(len(items)), items if key is None else [key(item) for item in items]


def sort_copy(
    iterable: Iterable[Any], cmp: Any = None, key: Any = None, reverse: Any = False
) -> list[Any]:
    """Do `sorted`."""
    items = list(iterable)
    positions, keys = _positions(items, key)
    if cmp is not None:
        keys = list(map(functools.cmp_to_key(cmp), keys))
    try:
        order = sorted(positions, key=keys.__getitem__, reverse=bool(reverse))
    except TypeError:
        if cmp is not None:
            raise
        order = sorted(positions, key=lambda n: _any_order(keys[n]), reverse=bool(reverse))
    return [items[position] for position in order]


def extreme(choose: Callable[..., Any]) -> Callable[..., Any]:
    """Extend `min` or `max` to any values."""

    def extended(first: Any, *others: Any, key: Any = None, **default: Any) -> Any:
        items = (first, *others) if others else list(first)
        try:
            return choose(items, key=key, **default)
        except TypeError:
            return choose(items, key=lambda item: _any_order(key(item) if key else item))

    return extended


def stable_hash(value: object) -> int:
    """Do `hash` as 64-bit Python 2 did, since programs hash features into ids with it."""
    if isinstance(value, (str, bytes)):
        is_bytes = isinstance(value, bytes) or has_escapes(value)
        units = to_bytes(value) if is_bytes else list(map(ord, str(value)))
        result = units[0] << 7 if units else 0
        for unit in units:
            result = (1000003 * result ^ unit) % _WORD
        result ^= len(units)
    elif isinstance(value, tuple):
        result, factor = 0x345678, 1000003
        for index, item in enumerate(value, 1):
            result = (result ^ stable_hash(item)) * factor % _WORD
            factor += 82520 + 2 * (len(value) - index)
        result += 97531
    elif isinstance(value, int) and -_WORD // 2 <= value < _WORD // 2:
        result = value
    else:
        return hash(value)
    result = (result + _WORD // 2) % _WORD - _WORD // 2
    return -2 if result == -1 else result
