"""The model's inputs and outputs, which have the batch as their first axis."""

from sampan._onnx.graph import FLOAT, INT64, Graph, Tensor
from sampan._onnx.layer import Layer
from sampan._onnx.value import Steps, Value, flattened, select


def receive(layer: Layer) -> Value:
    """Declare the inputs of a data layer."""
    graph, name, size = layer.graph, layer.record["name"], layer.size
    if "kind" not in layer.attrs:
        layer.refuse("it has no declared type")
    kind, level = layer.attrs["kind"], layer.attrs.get("level", 0)
    if level > 1:
        layer.refuse("it holds nested sequences")
    last_axes: dict[str, list[int | str]] = {"index": [], "dense": [size]}
    shape = ["batch", *[f"{name}_steps"] * level, *last_axes.get(kind, [f"{name}_entries"])]
    given = [Tensor(name, FLOAT if kind == "dense" else INT64, shape)]
    if kind == "sparse_float":
        given.append(Tensor(graph.unique(f"{name}_values"), FLOAT, shape))
    graph.inputs += given
    names, steps = [tensor.name for tensor in given], None
    if level:
        lengths = Tensor(graph.unique(f"{name}_lengths"), INT64, ["batch"])
        graph.inputs.append(lengths)
        names = [_steps_first(graph, x, len(shape)) for x in names]
        steps = Steps(graph, lengths.name, graph.op("Gather", graph.op("Shape", names[0]), 0))
    if kind == "dense":
        return Value(names[0], (size,), steps)
    if kind == "index":
        ids = Value(names[0], (), steps)
        return ids.like(select(graph, steps.live, ids)) if steps else ids
    columns = graph.op("Where", steps.mask, names[0], -1) if steps else names[0]
    entries = (columns, names[1] if kind == "sparse_float" else None)
    return Value(_dense_form(graph, *entries, size), (size,), steps, entries)


def in_range(graph: Graph, ids: str, count: int) -> str:
    """Prepare ids to index `count` items and a spare one for -1, so that all others are errors."""
    bad = graph.op("Or", graph.op("Less", ids, -1), graph.op("GreaterOrEqual", ids, count))
    return graph.op("Where", bad, count + 1, ids)


def deliver(layer: Layer, value: Value) -> None:
    """Declare the outputs of a layer. Padding comes out as zeros."""
    graph, name = layer.graph, layer.record["name"]
    graph.place = name
    if layer.record["type"] == "data":
        name = graph.unique(f"{name}_output")
    x = flattened(graph, value)
    if x.steps is None:
        graph.output(x.name, Tensor(name, x.tensor.element, ["batch", *x.shape]))
        return
    padded = _swapped(graph, select(graph, x.steps.live, x), 2 + len(x.shape))
    graph.output(padded, Tensor(name, x.tensor.element, ["batch", f"{name}_steps", *x.shape]))
    graph.output(x.steps.lengths, Tensor(graph.unique(f"{name}_lengths"), INT64, ["batch"]))


def _swapped(graph: Graph, x: str, rank: int) -> str:
    return graph.op("Transpose", x, perm=[1, 0, *range(2, rank)])


def _steps_first(graph: Graph, x: str, rank: int) -> str:
    """Also give a step of padding to a batch that has none, since loops need one."""
    missing = graph.op("Cast", graph.op("Equal", graph.op("Shape", x, start=1, end=2), 0), to=INT64)
    pads = graph.op("Mul", missing, [int(i == rank + 1) for i in range(2 * rank)])
    return _swapped(graph, graph.op("Pad", x, pads), rank)


def _dense_form(graph: Graph, columns: str, values: str | None, size: int) -> str:
    op = graph.op
    zeros = op("ConstantOfShape", op("Concat", op("Shape", columns, end=-1), [size + 1], axis=0))
    values = values or op("Expand", 1.0, op("Shape", columns))
    places = in_range(graph, columns, size)
    filled = op("ScatterElements", zeros, places, values, axis=-1, reduction="add")
    return op("Slice", filled, [0], [size], [-1])
