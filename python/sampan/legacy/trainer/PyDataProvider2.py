"""The decorator that makes a generator a config's data provider, and the types of its samples."""  # noqa: N999

import collections
import functools
import itertools
import logging
import pickle
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from sampan import data_type
from sampan._errors import ArgumentTypeError
from sampan.data_type import InputType
from sampan.legacy import _aliases

globals().update({name: getattr(data_type, name) for name in data_type.__all__})
dense_slot = data_type.dense_vector
index_slot = data_type.integer_value
integer_sequence = data_type.integer_value_sequence
cPickle = pickle  # noqa: N816

# Classic providers use the five modules without importing them.
__all__ = [
    "CacheType",
    "cPickle",
    "collections",
    "dense_slot",
    "functools",
    "index_slot",
    "integer_sequence",
    "itertools",
    "logging",
    "provider",
]
__all__ += data_type.__all__

_Types = Sequence[InputType] | Mapping[str, InputType]
_Generator = Callable[[Any, str], Iterable[Any]]


class CacheType:
    """The values of `cache`."""

    NO_CACHE = 0
    CACHE_PASS_IN_MEM = 1


class _Settings:
    """A provider at work on one list. The hook and the generator may set any attribute."""

    def __init__(self, **attributes: Any) -> None:
        vars(self).update(attributes)


class _Provider:
    """A generator with its options. Calling it runs the hook, and returns the settings."""

    def __init__(
        self, generator: _Generator, hook: Callable[..., object] | None, options: dict[str, Any]
    ) -> None:
        self.generator, self._hook, self._options = generator, hook, options

    def __call__(self, /, file_list: list[str], **keywords: Any) -> Any:
        _aliases.configure_logging()
        logger = logging.getLogger("paddle.provider")
        logger.setLevel(logging.INFO)
        settings: Any = _Settings(
            **{**self._options, "input_types": None, "slots": None},
            generator=self.generator,
            file_list=file_list,
            input_order=keywords.get("input_order"),
            logger=logger,
        )
        if self._hook is not None:
            self._hook(settings, file_list=file_list, **keywords)
        given = (settings.input_types, self._options["input_types"], settings.slots)
        settings.input_types = settings.slots = next((x for x in given if x is not None), None)
        return settings


def provider(
    input_types: _Types | None = None,
    should_shuffle: bool | int | str | None = None,
    pool_size: int = -1,
    min_pool_size: int = -1,
    can_over_batch_size: bool = True,
    calc_batch_size: Callable[[list[Any]], int] | None = None,
    cache: int = CacheType.NO_CACHE,
    check: bool = False,
    check_fail_continue: bool = False,
    init_hook: Callable[..., object] | None = None,
    *,
    slots: _Types | None = None,
    use_seq: bool = False,
) -> Callable[[_Generator], _Provider]:
    """Decorate `f(settings, line)`, which yields the samples for one line of a list file.

    Args:
        input_types: A list in the order of the config's inputs, or a dict by data layer.
        should_shuffle: By default, only training data is shuffled.
        pool_size: The most samples to hold for shuffling; -1 for no limit.
        min_pool_size: How many to hold before drawing one; -1 for as many as allowed.
        can_over_batch_size: Whether a batch may end with a sample that makes it too heavy.
        calc_batch_size: Gives a sample's weight, which counts in place of 1 towards `batch_size`.
        cache: With `CacheType.CACHE_PASS_IN_MEM`, later passes replay the first one's samples.
        check: Compare each sample with the types.
        check_fail_continue: Drop a sample that fails the check, instead of stopping.
        init_hook: Called first, as `hook(settings, file_list=, is_train=, input_order=, **args)`.
            It may set `settings.input_types`, and any option above.
        slots: An older name for `input_types`.
        use_seq: Once said that samples are sequences, which `input_types` now says.
    """
    if callable(input_types):
        raise ArgumentTypeError("provider needs brackets: write @provider(input_types=...)")
    options = {
        "input_types": slots if input_types is None else input_types,
        "should_shuffle": should_shuffle,
        "pool_size": pool_size,
        "min_pool_size": min_pool_size,
        "can_over_batch_size": can_over_batch_size,
        "calc_batch_size": calc_batch_size,
        "cache": cache,
        "check": check,
        "check_fail_continue": check_fail_continue,
    }
    return lambda generator: _Provider(generator, init_hook, options)
