"""Loops over padded sequences, and recurrent_group as one of them."""

from collections.abc import Callable, Sequence

from sampan._onnx.graph import BOOL, Graph, Tensor
from sampan._onnx.layer import Layer, Rule
from sampan._onnx.value import Steps, Value, flattened, select

Step = Callable[[list[Value], list[Value]], tuple[list[Value], list[Value]]]


def loop(
    graph: Graph,
    steps: Steps,
    boots: Sequence[Value],
    inputs: Sequence[Value],
    step: Step,
    reverse: bool = False,
) -> tuple[list[Value], list[Value]]:
    """Run `step` from memories and input rows to new memories and outputs.

    Memories stand still over padding, so in reverse each sample starts from its boot value too.
    Returns the last memories, and the outputs as sequences.
    """
    produced: list[Value] = []

    def body(states: list[str], slices: list[str]) -> tuple[list[str], list[Tensor]]:
        live, *names = slices
        rows = [Value(name, x.shape) for name, x in zip(names, inputs, strict=True)]
        after, outputs = step(list(map(Value.like, boots, states)), rows)
        produced.extend(outputs)
        kept = [select(graph, live, new, old) for new, old in zip(after, states, strict=True)]
        return kept, [x.tensor for x in outputs]

    scanned = [Tensor(steps.live, BOOL), *(x.tensor for x in inputs)]
    last, stacked = graph.scan([x.tensor for x in boots], scanned, body, reverse)
    sequences = [Value(name, x.shape, steps) for name, x in zip(stacked, produced, strict=True)]
    return list(map(Value.like, boots, last)), sequences


def for_each_sample(graph: Graph, steps: Steps, row: str, *shape: int) -> Value:
    """Repeat one row or id over the batch."""
    axes = graph.op("Shape", steps.lengths)
    axes = graph.op("Concat", axes, list(shape), axis=0) if shape else axes
    return Value(graph.op("Expand", row, axes), shape)


def _boot(memory: Layer, steps: Steps) -> Value:
    graph, attrs = memory.graph, memory.attrs
    if "boot_with_const_id" in attrs:
        return for_each_sample(graph, steps, graph.constant(attrs["boot_with_const_id"]))
    if "boot_layer" in attrs:
        return flattened(graph, memory.translation.values[attrs["boot_layer"]])
    row = graph.constant(memory.bias_or_zeros(memory.size))
    boot = for_each_sample(graph, steps, row, memory.size)
    return memory.activated(
        boot, attrs.get("boot_act", "linear") if "bias" in memory.record else "linear"
    )


def _recurrent_group(layer: Layer) -> Value:
    graph, translation = layer.graph, layer.translation
    values = translation.values
    inner = [Layer(translation, record) for record in layer.record["step"]]
    memories = [x for x in inner if x.record["type"] == "memory"]
    links: dict[str, Value] = {}
    for link in (x for x in inner if x.record["type"] == "step_input"):
        outer = values[link.record["name"]] = values[link.attrs["outer"]]
        if outer.steps and not link.attrs.get("static"):
            links[link.record["name"]] = flattened(graph, outer)
    roles = zip(layer.inputs, layer.record["roles"], strict=True)
    clock = [values[name].steps for name, role in roles if role == "in_link"]
    steps = next(filter(None, clock), None)
    if steps is None:
        layer.refuse("it needs a sequence that is not a StaticInput")
    boots = [_boot(memory, steps) for memory in memories]

    def step(before: list[Value], rows: list[Value]) -> tuple[list[Value], list[Value]]:
        values.update(zip(links, rows, strict=True))
        values.update(zip((x.record["name"] for x in memories), before, strict=True))
        for memory, boot in zip(memories, boots, strict=True):
            if boot.steps:
                memory.refuse("it holds a sequence")
        translation.run(
            [x.record for x in inner if x.record["type"] not in ("memory", "step_input")]
        )
        after = [flattened(graph, values[memory.attrs["source"]]) for memory in memories]
        for memory, old, new in zip(memories, before, after, strict=True):
            if new.steps or new.shape != old.shape:
                memory.refuse(
                    "its source gives a sequence, or differs in kind from its first value"
                )
        outputs = [flattened(graph, values[name]) for name in layer.attrs["outputs"]]
        if any(x.steps for x in outputs):
            layer.refuse("its step returns a sequence, which makes nested sequences")
        return after, outputs

    reverse = bool(layer.attrs.get("reverse"))
    _, outputs = loop(graph, steps, boots, list(links.values()), step, reverse)
    translation.group_outputs.update(zip(layer.attrs["outputs"], outputs, strict=True))
    return outputs[0]


RULES: dict[str, Rule] = {
    "recurrent_group": _recurrent_group,
    "group_output": lambda layer: layer.translation.group_outputs[layer.attrs["output"]],
}
