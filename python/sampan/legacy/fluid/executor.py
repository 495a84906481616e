"""Running programs."""

import contextlib
from collections.abc import Iterator
from typing import Any

from sampan._errors import ArgumentTypeError, ArgumentValueError, ModelNotImplementedError
from sampan.legacy.fluid._coverage import SEE_MANUAL, missing_names, require_defaults
from sampan.legacy.fluid._run import feeds, runs
from sampan.legacy.fluid._run.places import (
    CPUPlace,
    CUDAPlace,
    Place,
    cpu_places,
    cuda_places,
    devices_of,
)
from sampan.legacy.fluid._run.scope import Scope
from sampan.legacy.fluid._run.value import Value
from sampan.legacy.fluid.compiler import CompiledProgram
from sampan.legacy.fluid.framework import Program, Variable, default_main_program

__all__ = ["Executor", "ParallelExecutor", "global_scope", "scope_guard"]

_scopes = [Scope()]


def global_scope() -> Scope:
    """Return the scope in which programs run by default."""
    return _scopes[-1]


@contextlib.contextmanager
def scope_guard(scope: Scope) -> Iterator[None]:
    """Make a scope the default inside the block."""
    if not isinstance(scope, Scope):
        raise ArgumentTypeError(f"scope_guard takes a Scope, but got {scope!r:.80}")
    _scopes.append(scope)
    try:
        yield
    finally:
        _scopes.pop()


def _fetch_names(program: Program, fetch_list: Any) -> tuple[str, ...]:
    given = [fetch_list] if isinstance(fetch_list, Variable | str) else fetch_list or ()
    items = (x for item in given for x in (item if isinstance(item, list) else [item]))
    names = tuple(item.name if isinstance(item, Variable) else item for item in items)
    for name in names:
        if not isinstance(name, str):
            raise ArgumentTypeError(f"a fetch is a Variable or a name, but got {name!r:.80}")
        if name.endswith("@GRAD") and program.global_block().find_var(name) is None:
            raise ModelNotImplementedError(
                f"the program has no {name!r}: Sampan gives only the gradients of the parameters "
                f"that it trains. {SEE_MANUAL}"
            )
        program.global_block().var(name)
    return names


class Executor:
    """Runs programs on a place."""

    def __init__(self, place: Place | None = None) -> None:
        self.place = CPUPlace() if place is None else place
        self._devices = devices_of(self.place)
        self._connections: set[Any] = set()

    def run(
        self,
        program: Program | CompiledProgram | None = None,
        feed: Any = None,
        fetch_list: Any = None,
        feed_var_name: str = "feed",
        fetch_var_name: str = "fetch",
        scope: Scope | None = None,
        return_numpy: bool = True,
        use_program_cache: bool = False,
    ) -> list[Any]:
        """Run a program, and return the fetches. A run that fails leaves the scope as it was."""
        places = [self.place]
        if isinstance(program, CompiledProgram):
            if program.places is not None:
                on_gpus = isinstance(self.place, CUDAPlace)
                places = program.places or (cuda_places() if on_gpus else cpu_places())
            program = program.program
        program = default_main_program() if program is None else program
        if not isinstance(program, Program):
            raise ArgumentTypeError(f"Executor.run takes a Program, but got {program!r:.80}")
        block, fetches = program.global_block(), _fetch_names(program, fetch_list)
        if isinstance(feed, list | tuple):
            if not 1 <= len(feed) <= len(places):
                raise ArgumentValueError(
                    f"the feed is a list of {len(feed)} batches, but there are {len(places)} places"
                )
            shares = [feeds.fed_values(block, one) for one in feed]
        else:
            shares = feeds.shares_of(feeds.fed_values(block, feed or {}), len(places))
        devices = [self._devices if x is self.place else devices_of(x) for x in places]
        context = runs.new_context(program, scope or global_scope(), devices[0], self._connections)
        if len(shares) == 1:
            results, writes = runs.evaluate(program, context, shares[0], fetches)
        else:
            results, writes = runs.evaluate_shared(program, context, shares, devices, fetches)
        found = [feeds.fetched(value, return_numpy) for value in results]
        kept = {name: x for name, x in shares[0].items() if block.vars[name].persistable}
        for name, value in writes.items():
            if not isinstance(value, Value):
                raise ModelNotImplementedError(
                    f"the array {name!r} is persistable, but a scope holds only tensors. "
                    "An array can be fetched without that"
                )
        context.scope.commit(kept | writes)
        return found

    def close(self) -> None:
        """Tell the parameter servers that this trainer has finished."""
        while self._connections:
            self._connections.pop().close()


class ParallelExecutor:
    """Runs one program on `CPU_NUM` places or on all GPUs, and averages their gradients.

    All places share one scope, so `share_vars_from` only gives that scope.
    """

    def __init__(
        self,
        use_cuda: bool,
        loss_name: str | None = None,
        main_program: Program | None = None,
        share_vars_from: "ParallelExecutor | None" = None,
        exec_strategy: Any = None,
        build_strategy: Any = None,
        num_trainers: int = 1,
        trainer_id: int = 0,
        scope: Scope | None = None,
        num_threads: int | None = None,
        allow_op_delay: bool = False,
    ) -> None:
        places = cuda_places() if use_cuda else cpu_places()
        self.device_count = len(places)
        self.scope: Scope = scope or (share_vars_from.scope if share_vars_from else global_scope())
        self._executor = Executor(places[0])
        self._program = CompiledProgram(main_program or default_main_program())
        self._program.with_data_parallel(places=places)
        # Those of NCCL's mode would train apart, with no word of it.
        has_servers = any(
            op.type == "callback" and op.inputs for op in self._program.program.global_block().ops
        )
        require_defaults("ParallelExecutor", num_trainers=num_trainers != 1 and not has_servers)

    def run(
        self, fetch_list: Any, feed: Any = None, feed_dict: Any = None, return_numpy: bool = True
    ) -> list[Any]:
        """Run the program. A dict is cut into shares, and a list has a batch for each place."""
        feed = feed_dict if feed is None else feed
        return self._executor.run(
            self._program, feed, fetch_list, scope=self.scope, return_numpy=return_numpy
        )


__getattr__ = missing_names(__name__)
