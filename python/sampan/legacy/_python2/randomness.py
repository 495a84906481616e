"""Python 2's `random`, so that a seed still gives the shuffles and splits that it gave then."""

import random
from typing import Any

from sampan.legacy._python2.operators import stable_hash


class Random(random.Random):
    """The same generator. Only the way from its floats to integers has changed."""

    def seed(self, a: Any = None, version: int = 2) -> None:
        """Start from `a`, or from its hash if it is no integer."""
        if a is not None:
            a = abs(int(a)) if hasattr(a, "__index__") else stable_hash(a) % 2**64
        super().seed(a)

    def _randbelow(self, n: int) -> int:
        return int(self.random() * n) if n < 2**53 else self.getrandbits(n.bit_length() + 64) % n

    def randrange(self, start: Any, stop: Any = None, step: Any = 1) -> int:
        """Choose from a range, whose bounds may be whole floats."""
        bounds = [start] if stop is None else [start, stop, step]
        if any(bound != int(bound) for bound in bounds):
            raise ValueError("non-integer argument for randrange()")
        return super().randrange(*map(int, bounds))

    def randint(self, a: Any, b: Any) -> int:
        """Choose from `a` to `b`, both included."""
        return self.randrange(a, b + 1)

    def choice(self, seq: Any) -> Any:
        """Choose one item."""
        return seq[self._randbelow(len(seq))]

    def sample(self, population: Any, k: int) -> list[Any]:  # type: ignore[override]
        """Choose `k` different items, of a set, a dict or an array too."""
        return super().sample(population if type(population) is range else list(population), k)


def names(module: Any) -> dict[str, Any]:
    """Return the functions of the `random` module, on the generator that all its users share."""

    class Shared(Random):
        def __init__(self) -> None:
            self.random = module.random  # type: ignore[method-assign]
            self.getrandbits = module.getrandbits  # type: ignore[method-assign]

    shared = Shared()
    functions = ("choice", "randint", "randrange", "sample", "shuffle")
    return {name: getattr(shared, name) for name in functions} | {
        "Random": Random,
        "seed": lambda a=None: module.setstate(Random(a).getstate()),
    }
