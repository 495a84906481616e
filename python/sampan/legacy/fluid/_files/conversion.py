"""A saved Fluid model as one of Sampan's own, which is the network that a run would compile."""

from collections.abc import Mapping

from sampan import _core
from sampan._errors import ArgumentValueError, ModelNotImplementedError
from sampan._model import Model
from sampan._runtime.network import Network, Record, _all_layers
from sampan.legacy.fluid._files.folders import read_model
from sampan.legacy.fluid._lowering.builder import Builder, Form, Symbol, lower
from sampan.legacy.fluid._lowering.rules import RULES
from sampan.legacy.fluid._operator import Operator
from sampan.legacy.fluid._pruning import pruned
from sampan.legacy.fluid._run.scans import SCAN_PARTS, with_scans
from sampan.legacy.fluid._run.value import Value
from sampan.legacy.fluid._types import Shape
from sampan.legacy.fluid.framework import Block, Variable

_ANY_ID = 2**31 - 1


def converted(
    folder: str,
    model_filename: str | None,
    params_filename: str | None,
    shapes: Mapping[str, Shape],
) -> Model:
    """Return the model. `shapes` replaces the declared shapes of some feeds' rows."""
    (program, feeds, targets), values = read_model(folder, model_filename, params_filename)
    if unknown := shapes.keys() - set(feeds):
        raise ArgumentValueError(f"--shape names {min(unknown)!r}, but the feeds are {feeds}")
    block = pruned(program, feeds, targets)[0].global_block()
    b = Builder()
    symbols = {
        name: b.input(name, value.form) for name, value in values.items() if name not in feeds
    }
    fed = {name: _feed(b, block.var(name), shapes.get(name)) for name in feeds}
    symbols |= fed
    for op in _needed(with_scans(block, block.ops), targets):
        if op.type not in RULES:
            raise ModelNotImplementedError(
                f"the model has {op.title}, which a model file cannot hold: it has no While, "
                "Switch, arrays or beam search. Run this model with load_inference_model"
            )
        lower(b, op, symbols)
    results = [
        _result(b, symbols.get(name) or b.current.refuse(f"nothing gives {name!r}"))
        for name in targets
    ]
    description = _without_unused(b.description(list(map(b.name_of, results))))
    description["inputs"] = [name for name in feeds if name in description["inputs"]]
    description["outputs_are_list"] = len(targets) > 1
    kept = {layer["name"] for layer in _all_layers(description["layers"])}
    description["levels"] = {name: level for name, level in b.levels.items() if name in kept}
    for name in description["inputs"]:
        x = fed[name]
        b.records[name]["attrs"] = {"kind": "index" if x.holds_ids else "dense", "level": x.level}
        b.records[name]["size"] = _id_count(block, name) if x.holds_ids else x.width
    return _model(description, values)


def _feed(b: Builder, var: Variable, row: Shape | None) -> Symbol:
    row = row or var.shape[1:] or (1,)
    if min(row) < 1:
        example = ",".join(str(n) if n > 0 else "SIZE" for n in row)
        raise ArgumentValueError(
            f"the feed {var.name!r} has the shape {var.shape}, but a model file needs all sizes of "
            f"a row; give them as --shape {var.name}={example}"
        )
    x = b.input(var.name, Form((-1, *row), var.form.dtype, True, var.form.level))
    return x.but(holds_ids=x.holds_ids and x.width == 1)  # a data layer has one id in a row


def _needed(ops: list[Operator], targets: list[str]) -> list[Operator]:
    """Leave out what a DynamicRNN had besides its scan."""
    needed, kept = set(targets), []
    for op in reversed(ops):
        if not needed.isdisjoint(op.output_arg_names):
            if op.type in SCAN_PARTS:
                op.not_covered("it outside a DynamicRNN")
            kept.append(op)
            needed.update(op.input_arg_names)
    return kept[::-1]


def _result(b: Builder, y: Symbol) -> Symbol:
    y = y if y.has_rows else b.rows(y.but(shape=(1, y.width)))
    return b.ids(y) if y.dtype.kind != "f" and y.width == 1 else b.reals(y)


def _id_count(block: Block, name: str) -> int:
    ops = (op for inner in block.program.blocks for op in inner.ops if op.input("Ids") == [name])
    tables = (block.find_var(table) for op in ops for table in op.input("W"))
    return min((table.shape[0] for table in tables if table and table.shape), default=_ANY_ID)


def _without_unused(description: Record) -> Record:
    needed, layers = set(description["outputs"]), []
    for layer in reversed(description["layers"]):
        if layer["name"] in needed:
            layers.append(layer)
            needed.update(layer.get("inputs", ()))
    inputs = [name for name in description["inputs"] if name in needed]
    return description | {"layers": layers[::-1], "inputs": inputs}


def _model(description: Record, values: Mapping[str, Value]) -> Model:
    network, parameters = Network(description), _core.ParameterSet(0)
    parameters.declare_all(network.core)
    for record in description["parameters"]:
        parameters.set(record["name"], values[record["name"]].reals())
    model = Model._over(network, parameters, None)
    model.predict([])  # lowers the network, so that what cannot run is refused now
    return model
