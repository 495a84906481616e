"""Reading a config's data source through its provider."""

import importlib
import inspect
import itertools
import math
import numbers
import os
import pickle
import random
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from sampan._base.checks import show
from sampan._errors import DataError, ModelError
from sampan._runtime import flags
from sampan.data_type import InputType
from sampan.legacy import _pool, _python2, _user_code
from sampan.legacy._config.state import DataConfig, logger
from sampan.legacy._list_files import list_lines
from sampan.legacy._pool import Sample
from sampan.legacy._sample_checks import problem_of
from sampan.legacy.trainer.PyDataProvider2 import CacheType, _Provider

_SHUFFLE_WORDS = dict.fromkeys(["1", "t", "true", "on"], True) | dict.fromkeys(
    ["0", "f", "false", "off"], False
)


class Source:
    """The samples of one list. Making it imports the provider and runs its hook.

    Attributes:
        title: Names the provider and the list, for messages.
        types: The type of each input, in the order of a sample's columns.
        shuffles: Whether each pass has an order of its own.
    """

    def __init__(self, config: DataConfig, input_order: Sequence[str], is_train: bool) -> None:
        name = f"{config.load_data_module}.{config.load_data_object}"
        self.title = f"the provider {name} ({'training' if is_train else 'test'} data)"
        lines = list_lines(config.files) if isinstance(config.files, str) else config.files
        with _user_code.marking():
            provider = self._find(config)
            self._generator = provider.generator
            namespace = getattr(inspect.unwrap(provider.generator), "__globals__", {})
            self._lines = [_user_code.string_for(namespace, line) for line in lines]
            keywords = {"is_train": is_train, "input_order": list(input_order)}
            keywords.update(pickle.loads(config.load_data_args))
            self._settings = provider(list(self._lines), **keywords)
        self.types = self._types(self._settings.input_types, input_order)
        self._takes_dicts = isinstance(self._settings.input_types, Mapping)
        self.shuffles = self._shuffles(self._settings.should_shuffle, is_train)
        if self._settings.cache not in (None, CacheType.NO_CACHE, CacheType.CACHE_PASS_IN_MEM):
            raise ModelError(
                f"{self.title}: cache is {show(self._settings.cache)}, but must be "
                "CacheType.NO_CACHE or CacheType.CACHE_PASS_IN_MEM"
            )
        self._rng = random.Random(f"{flags.seed()} {flags.get('start_pass')} {is_train}")
        self._cache: list[Sample] | None = None

    def batches(self, size: int) -> Iterator[tuple[list[Sample], int]]:
        """Yield one pass: lists of samples, each with what it counts for."""
        settings = self._settings
        weigh = self._weight if settings.calc_batch_size is not None else None
        return _pool.batches(self._samples(size), size, weigh, settings.can_over_batch_size)

    def _samples(self, batch_size: int) -> Iterable[Sample]:
        if self._cache is not None:
            order = self._cache
            return _pool.shuffled(order, math.inf, self._rng) if self.shuffles else order
        streams = map(self._read, self._lines)
        window = self._window(batch_size)
        samples: Iterable[Sample]
        if self.shuffles and window < math.inf:
            samples = _pool.interleaved(streams, self._rng)
        else:
            samples = itertools.chain.from_iterable(streams)
        if self._settings.cache == CacheType.CACHE_PASS_IN_MEM:
            samples = self._keeping(samples)
        if self.shuffles:
            limit = flags.get("memory_threshold_on_load_data")
            samples = _pool.shuffled(samples, window, self._rng, limit)
        return samples

    def _window(self, batch_size: int) -> float:
        most, least = self._settings.pool_size, self._settings.min_pool_size
        for name, value in (("pool_size", most), ("min_pool_size", least)):
            if not isinstance(value, numbers.Real):
                raise ModelError(f"{self.title}: {name} is {show(value)}, but must be an integer")
        # No pool reaches 2**40 samples, so a larger size is a way to say "all".
        sizes = [size for size in (most or -1, least) if 0 <= size < 2**40]
        return float(max(min(sizes, default=math.inf), batch_size))

    def _keeping(self, samples: Iterable[Sample]) -> Iterator[Sample]:
        kept = []
        for sample in samples:
            kept.append(sample)
            yield sample
        self._cache = kept

    def _read(self, line: str) -> Iterator[Sample]:
        settings = self._settings
        with _user_code.marking():
            items = self._generator(settings, line)
            if not isinstance(items, Iterable):
                raise DataError(f"{self.title} returned {show(items)}, but must yield samples")
            for number, item in enumerate(items):
                sample = self._columns(item)
                problem = problem_of(sample, self.types) if settings.check else None
                if problem is None:
                    yield sample
                    continue
                message = f"{self.title}, sample {number} of {line!r}: {problem}"
                if not settings.check_fail_continue:
                    raise DataError(message)
                logger.warning("%s; check_fail_continue drops it", message)

    def _columns(self, item: Any) -> Sample:
        if isinstance(item, dict):
            if not self._takes_dicts:
                raise DataError(f"{self.title} yields a dict, so its input_types must be one too")
            return [item.get(name) for name in self.types]
        if len(self.types) == 1:
            return [item]
        if isinstance(item, list | tuple):
            return item
        if isinstance(item, Iterable) and not isinstance(item, str | bytes):
            return list(item)
        raise DataError(
            f"{self.title} yields {show(item)}, but a sample is a list with an item for each of "
            f"{list(self.types)}"
        )

    def _weight(self, sample: Sample) -> int:
        with _user_code.marking():
            weight = self._settings.calc_batch_size(list(sample))
        if not isinstance(weight, numbers.Real) or not 0 <= float(weight) < 2**31:
            raise DataError(
                f"{self.title}: calc_batch_size gave {show(weight)}, but must give an integer, "
                "0 or more"
            )
        return int(float(weight))

    def _find(self, config: DataConfig) -> _Provider:
        _python2.install()
        if sys.path[:1] != [os.getcwd()]:
            sys.path.insert(0, os.getcwd())
        importlib.invalidate_caches()  # the config may have written the module
        name = config.load_data_module
        try:
            module = importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
            raise ModelError(
                f"{self.title}: there is no module {name!r} in the working directory, "
                f"{os.getcwd()}, or on PYTHONPATH"
            ) from None
        provider = getattr(module, config.load_data_object, None)
        if not isinstance(provider, _Provider):
            found = [key for key, value in vars(module).items() if isinstance(value, _Provider)]
            raise ModelError(
                f"{self.title}: the module has no function of that name with the decorator "
                f"@provider; it has {', '.join(found) or 'none'}"
            )
        return provider

    def _types(self, given: Any, names: Sequence[str]) -> dict[str, InputType]:
        if given is None:
            raise ModelError(
                f"{self.title} has no input_types; pass them to @provider, or set "
                "settings.input_types in its init_hook"
            )
        if isinstance(given, Mapping):
            if missing := [name for name in names if name not in given]:
                raise ModelError(
                    f"{self.title} has no type for the input {missing[0]!r}, only for {list(given)}"
                )
            given = [given[name] for name in names]
        given = list(given) if isinstance(given, Iterable) else [given]
        if len(given) != len(names):
            raise ModelError(
                f"{self.title} has {len(given)} input_types, but the config's inputs are "
                f"{list(names)}"
            )
        for one in given:
            if not isinstance(one, InputType):
                raise ModelError(
                    f"{self.title} has the input type {show(one)}, but needs one such as "
                    "dense_vector(784)"
                )
        return dict(zip(names, given, strict=True))

    def _shuffles(self, wish: object, is_train: bool) -> bool:
        if wish is not None and str(wish).lower() not in _SHUFFLE_WORDS:
            raise ModelError(
                f"{self.title}: should_shuffle is {show(wish)}, but must be True, False or None"
            )
        return _SHUFFLE_WORDS.get(str(wish).lower(), is_train)
