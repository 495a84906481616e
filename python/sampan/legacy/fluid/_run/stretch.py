"""Ops that run together as one network of the engine, compiled for each form of their inputs."""

import dataclasses
import functools
import json
import operator
from collections.abc import Collection, Sequence

import numpy as np

from sampan import _core
from sampan._errors import NumericError
from sampan._runtime.network import show
from sampan.legacy.fluid._lowering.builder import Builder, Form, Symbol, UnknownRowsError, lower
from sampan.legacy.fluid._lowering.updates import UPDATE_OPS
from sampan.legacy.fluid._operator import Operator
from sampan.legacy.fluid._run.context import Context
from sampan.legacy.fluid._run.value import Value

# Images of each size have a network of their own, and so may batches.
_MOST_NETWORKS = 256
_EXACT_BELOW = 2**24

_UNCHANGED = (
    "Nothing was written to the scope. Look for NaN or huge numbers in the data, or try a lower "
    "learning rate or gradient clipping"
)


@dataclasses.dataclass
class _Result:
    name: str
    form: Form
    marks_empty: bool
    row_write: tuple[str, str] | None


@dataclasses.dataclass
class _Compiled:
    network: _core.Network
    layers: list[str]
    results: list[_Result]
    data: dict[str, tuple[str, str]]
    parameters: list[str]
    is_training: bool


@dataclasses.dataclass(eq=False)
class Stretch:
    """Its ops name variables by version, so that no name is written twice.

    Attributes:
        outputs: What later steps read, apart from gradients and moving statistics.
        loss: What is differentiated, if anything.
        gradients: For each gradient, its parameter.
        statistics: For each new moving statistic, the one before.
    """

    ops: Sequence[Operator]
    inputs: list[str]
    outputs: list[str]
    statistics: dict[str, str]
    loss: str = ""
    gradients: dict[str, str] = dataclasses.field(default_factory=dict)
    stopped: Collection[str] = ()

    def __post_init__(self) -> None:
        self._compiled = functools.lru_cache(_MOST_NETWORKS)(self._compile)
        self._fixes_samples = False  # whether each size of batch needs a network of its own
        self._updated = {
            name: op.parameter
            for op in self.ops
            if op.type in UPDATE_OPS
            for name in op.output_arg_names
        }

    def lowered(self, forms: Sequence[Form]) -> tuple[Builder, dict[str, Symbol]]:
        """Return the layers for inputs of these forms, and every variable's symbol."""
        b = Builder(stopped=self.stopped, differentiates=bool(self.loss))
        symbols = {name: b.input(name, form) for name, form in zip(self.inputs, forms, strict=True)}
        for op in self.ops:
            lower(b, op, symbols)
        return b, symbols

    def _compile(self, forms: tuple[Form, ...]) -> _Compiled:
        b, symbols = self.lowered(forms)
        layers, results = [], []
        for name in [*self.outputs, *[self.loss] * bool(self.loss)]:
            if (y := symbols.get(name)) is None:
                writer = next(op for op in self.ops if name in op.output_arg_names)
                writer.refuse("it lists more outputs than it gives")
            rows = y if y.has_rows else b.rows(y.but(shape=(1, y.width)))
            layers.append(b.name_of(rows))
            form = Form(y.shape, y.dtype, y.has_rows, y.lod_level)
            results.append(_Result(name, form, y.marks_empty, b.row_writes.get(y.layer)))
        description = b.description(layers, set(self.gradients.values()))
        network = _core.Network(json.dumps(description))
        is_training = b.draws or bool(self.loss)
        results = results[: len(self.outputs)]
        return _Compiled(network, layers, results, b.data, list(b.parameters), is_training)

    def _compiled_for(self, values: dict[str, Value]) -> _Compiled:
        try:
            forms = [values[name].form for name in self.inputs]
        except AttributeError:
            self.ops[0].refuse("it, or an op after it, is given an array in place of a tensor")
        if not self._fixes_samples:
            try:
                return self._compiled(tuple(forms))
            except UnknownRowsError:
                self._fixes_samples = True
        return self._compiled(tuple(_with_samples(values[name]) for name in self.inputs))

    def _parameters(
        self, compiled: _Compiled, context: Context, values: dict[str, Value]
    ) -> _core.ParameterSet:
        """Return them in the engine's form, which serves again while nothing has changed."""
        given = [values[name] for name in compiled.parameters]
        sources = [compiled, context.devices, *given]
        before, found = context.scope.parameter_sets.get(self, ((), None))
        if found is None or not all(map(operator.is_, sources, before)):
            reals = [value.reals() for value in given]
            found = _core.parameters_for(compiled.network, reals, context.devices)
            context.scope.parameter_sets[self] = sources, found
        return found

    def run(self, context: Context, values: dict[str, Value]) -> None:
        """Add its results to the values."""
        compiled = self._compiled_for(values)
        try:
            found = _core.call_function(
                compiled.network,
                compiled.layers,
                bool(self.loss),
                compiled.is_training,
                {layer: _data(values[name], part) for layer, (name, part) in compiled.data.items()},
                self._parameters(compiled, context, values),
                context.seed,
                context.call,
                context.devices,
            )
        except NumericError as error:
            raise NumericError(f"{error}. {_UNCHANGED}") from None
        show(found.messages)
        outputs = list(zip(compiled.results, found.outputs, strict=False))
        updates = {result.name: y for result, y in outputs if result.name in self._updated}
        if updates and not _core.all_finite(list(updates.values())):
            first = next(name for name, y in updates.items() if not _core.all_finite([y]))
            raise NumericError(
                f"the update of {self._updated[first]!r} is not finite. {_UNCHANGED}"
            )
        for result, output in outputs:
            if result.row_write:
                table, row_set = (values[name] for name in result.row_write)
                values[result.name] = table.with_new_rows(row_set.reals(), output)
            else:
                values[result.name] = _value(result, output)
        gradients, statistics = found.gradients, found.statistics
        for name, source in self.gradients.items():
            parameter = values[source]
            if source in gradients:
                values[name] = parameter.like(gradients[source])
            else:  # as behind a comparison
                values[name] = Value.of(np.zeros(parameter.shape, parameter.form.dtype))
        for name, source in self.statistics.items():
            moved = statistics.get(source)
            values[name] = values[source].like(moved) if moved else values[source]


def _with_samples(value: Value) -> Form:
    if value.lod:
        return value.form._replace(samples=len(value.lod[0]) - 1)
    return value.form._replace(shape=value.shape)


def _data(value: Value, part: str) -> _core.Value:
    if part == "rows":
        return value.batch_rows()
    row_set = value.reals()
    ids = row_set.ids()
    if part == "ids":
        return _core.as_batch_rows(_core.copy_of_array(ids, True), len(ids), 1, [])
    return _core.as_batch_rows(row_set, len(ids), row_set.width, [])


def _value(result: _Result, output: _core.Value) -> Value:
    form = result.form
    shape = (output.rows, *form.shape[1:]) if form.has_rows else form.shape
    lod = [level.tolist() for level in output.offsets()] if form.level else []
    if form.dtype.kind == "f":
        return Value(output, shape, form, lod)
    items = _core.on_host(output).items()
    if items.dtype.kind == "f" and not np.abs(items).max(initial=0) < _EXACT_BELOW:
        raise NumericError(
            f"{result.name.partition('#')[0]!r} has integers of 2**24 or more, which the engine's "
            "float32 arithmetic may have rounded"
        )
    value = Value(items.astype(form.dtype).reshape(shape), shape, form, lod)
    value.marks_empty = result.marks_empty
    return value
