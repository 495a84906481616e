"""Dividing a training program between trainers, which find gradients, and servers, which update."""

import math
from typing import TYPE_CHECKING, Any

from sampan._base.checks import integer
from sampan._errors import ArgumentValueError, ModelError
from sampan.legacy.fluid._coverage import missing_names, require_defaults
from sampan.legacy.fluid._operator import Operator, Role
from sampan.legacy.fluid._pruning import pruned
from sampan.legacy.fluid._run.context import Context
from sampan.legacy.fluid._run.value import Value
from sampan.legacy.fluid.framework import Program, default_main_program, default_startup_program

if TYPE_CHECKING:
    from sampan.legacy.fluid.transpiler._job import Job

__all__ = ["DistributeTranspiler", "DistributeTranspilerConfig"]


class DistributeTranspilerConfig:
    """Takes any setting. Only `mode`, `geo_sgd_mode` and `sync_mode` could change a result."""

    mode = "pserver"
    geo_sgd_mode = False
    sync_mode = True


def _endpoints(pservers: Any) -> list[str]:
    endpoints = [item.strip() for item in str(pservers).split(",")]
    ports = [item.rpartition(":") for item in endpoints]
    if len(set(endpoints)) < len(endpoints) or not all(
        host and port.isascii() and port.isdecimal() and 0 < int(port) < 2**16
        for host, _, port in ports
    ):
        raise ArgumentValueError(
            f"pservers is {pservers!r}, but must list different HOST:PORT, joined by commas"
        )
    return endpoints


class DistributeTranspiler:
    """Every process of a job calls `transpile` after `minimize`, and takes its own programs."""

    def __init__(self, config: DistributeTranspilerConfig | None = None) -> None:
        self._config = config or DistributeTranspilerConfig()
        self._job: Job | None = None

    def transpile(self, *arguments: Any, **settings: Any) -> None:
        """Make the program and its startup program those of a trainer.

        Its arguments are `trainer_id, program=None, pservers="127.0.0.1:6174", trainers=1,
        sync_mode=True, startup_program=None`. In March 2018 the results of `minimize` came first.
        """
        if arguments and isinstance(arguments[0], list):
            arguments = arguments[2 - ("params_grads" in settings) :]
        for unused in ("optimize_ops", "params_grads", "split_method", "current_endpoint"):
            settings.pop(unused, None)
        self._transpile(*arguments, **settings)

    def _transpile(
        self,
        trainer_id: int = 0,
        program: Program | None = None,
        pservers: str = "127.0.0.1:6174",
        trainers: int = 1,
        sync_mode: bool = True,
        startup_program: Program | None = None,
    ) -> None:
        # Local training does not import the cluster.
        from sampan.legacy.fluid.transpiler._job import Job, Shard
        from sampan.legacy.fluid.transpiler._trainer import Connection

        config = self._config
        require_defaults(
            "DistributeTranspiler", mode=config.mode != "pserver", geo_sgd_mode=config.geo_sgd_mode
        )
        trainers = integer("transpile", "trainers", trainers, 1, 4096)
        trainer_id = integer("transpile", "trainer_id", trainer_id, 0, trainers - 1)
        endpoints = _endpoints(pservers)
        program, startup = (
            program or default_main_program(),
            startup_program or default_startup_program(),
        )
        block = program.global_block()
        updates: dict[str, list[Operator]] = {}
        for op in block.ops:
            if op.role == Role.UPDATE and op.parameter:
                updates.setdefault(op.parameter, []).append(op)
        if not updates:
            raise ModelError("transpile: the program updates nothing. Call it once, after minimize")
        found = {
            x
            for op in block.ops
            if op.role in (Role.BACKWARD, Role.CLIP)
            for x in op.output_arg_names
        }

        # A parameter stays whole. The largest ones are dealt first, each to the emptiest server.
        shards, loads = [Shard({}, {}) for _ in endpoints], [0] * len(endpoints)
        for name in sorted(updates, key=lambda name: (-math.prod(block.var(name).shape), name)):
            index, shape = loads.index(min(loads)), block.var(name).shape
            loads[index] += math.prod(shape)
            shards[index].parameters[name] = shape
            sent = (x for op in updates[name] for x in op.input_arg_names if x in found)
            shards[index].gradients.update(dict.fromkeys(sent, shape))
        self._updates = []
        for shard in shards:
            written = [
                x for name in shard.parameters for op in updates[name] for x in op.output_arg_names
            ]
            own, needed = pruned(
                program, shard.gradients, [x for x in written if block.var(x).persistable]
            )
            if unknown := [name for name in needed if not block.var(name).persistable]:
                raise ModelError(
                    f"transpile: the update needs {unknown[0]!r}, which only trainers have"
                )
            self._updates.append((own, needed))
        self._job = Job(endpoints, shards, trainers, bool(sync_mode and config.sync_mode))
        self._program, self._startup = program, startup.clone()

        connection = Connection(self._job, trainer_id)
        parameters = list(map(block.var, connection.parameters))
        inputs = {"X": [*connection.gradients, *parameters]}
        removed = {op for ops in updates.values() for op in ops}
        last = max(index for index, op in enumerate(block.ops) if op in removed)
        with program.in_role(Role.UPDATE):
            exchange = block.append_op(
                "callback", inputs, {"Out": parameters}, {"function": connection.step}
            )
        block.ops[last] = block.ops.pop()
        block.ops = [op for op in block.ops if op not in removed]
        # The optimizer's state is the servers' alone, so a trainer does not make it or save it.
        state = {x for op in removed for x in op.output_arg_names} - set(exchange.output_arg_names)
        first = startup.global_block()
        first.ops = [op for op in first.ops if state.isdisjoint(op.output_arg_names)]
        for name in state:
            block.vars.pop(name, None)
            first.vars.pop(name, None)
        first.append_op(
            "callback",
            {},
            {"Out": list(map(first.add, parameters))},
            {"function": connection.start},
        )

    def _transpiled(self) -> "Job":
        if self._job is None:
            raise ModelError("DistributeTranspiler: call transpile first")
        return self._job

    def _index(self, endpoint: str) -> int:
        endpoints = self._transpiled().endpoints
        if endpoint not in endpoints:
            raise ArgumentValueError(
                f"the endpoint is {endpoint!r}, but must be one of {endpoints}"
            )
        return endpoints.index(endpoint)

    def get_trainer_program(self, wait_port: bool = True) -> Program:
        """Return the program, each run of which sends gradients and takes the new parameters."""
        self._transpiled()
        return self._program

    def get_pserver_program(self, endpoint: str) -> Program:
        """Return a program that serves until all trainers have called `Executor.close`."""
        from sampan.legacy.fluid.transpiler._server import serve

        job, index = self._transpiled(), self._index(endpoint)
        updates, needed = self._updates[index]

        def run(context: Context, _: list[Value]) -> list[Value]:
            serve(job, index, updates, context.scope)
            return []

        program = Program()
        block = program.global_block()
        # As its inputs, they must have values before the server listens.
        state = [block.add(updates.global_block().var(name)) for name in needed]
        block.append_op("callback", {"X": state}, {}, {"function": run})
        return program

    def get_startup_program(
        self,
        endpoint: str,
        pserver_program: Program | None = None,
        startup_program: Program | None = None,
    ) -> Program:
        """Return the program that gives a server its first values."""
        index = self._index(endpoint)
        needed = self._updates[index][1]
        declared = self._startup.global_block().vars
        return pruned(self._startup, (), [name for name in needed if name in declared])[0]

    def get_pserver_programs(self, endpoint: str) -> tuple[Program, Program]:
        """Return a server's program and its startup program."""
        return self.get_pserver_program(endpoint), self.get_startup_program(endpoint)


__getattr__ = missing_names(__name__)
