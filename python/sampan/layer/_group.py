"""Recurrent groups: a step function of the user's, run along sequences."""

from collections.abc import Callable, Sequence
from typing import Any

from sampan import activation
from sampan._base.reprs import as_call
from sampan._errors import ModelError
from sampan._graph.builder import (
    Act,
    BiasAttr,
    Builder,
    Layers,
)
from sampan._graph.call import Call, choose_name
from sampan._graph.layer import Holds, Layer, StepScope, current_step
from sampan._graph.names import atomic, next_name
from sampan.attr import ParameterAttribute

# The engine's limit, Description::kMaxGroupDepth.
MAX_GROUP_DEPTH = 8


class StaticInput:
    """An input of a group that every step sees whole: a sample's row, or its whole sequence.

    `is_seq` has no effect. `size`, if given, must be the input's. Also called `StaticInputV2`.
    """

    _misuse = "; a StaticInput belongs in the input of recurrent_group or beam_search"

    def __init__(self, input: Layer, is_seq: bool = False, size: int | None = None) -> None:
        call = Call("StaticInput")
        self.input = call.layer("input", input)
        self.is_seq = is_seq
        self.size = self.input.size
        if size is not None:
            call.need_size("input", self.input, call.whole("size", size))
        if self.input._row.level == 2:
            raise call.error(
                f"{self.input._title()} is a nested sequence, which cannot be static; pool it with "
                "agg_level=AggregateLevel.TO_SEQUENCE first"
            )

    def __repr__(self) -> str:
        return as_call(self)


def SubsequenceInput(input: Layer) -> Layer:  # noqa: N802
    """Return `input`: a group steps through the sub-sequences of any nested input."""
    return Call("SubsequenceInput").layer("input", input)


class Memory(Layer):
    """The result of `memory`."""

    # A name until the step ends, or None if `set_input` is still to come.
    _source: Layer | str | None = None

    def _remember(self, name: str | None) -> "Memory":
        self._source = name
        return self

    def set_input(self, input: Layer) -> None:
        """Remember `input`, a layer of the same step, instead of the layer named."""
        call = Call(f"memory '{self.full_name}'")
        if call.step is not self._step:
            raise call.error("set_input must be called in the step that made the memory")
        self._source = call.read("input", input, Holds.ANY)

    def _bind(self, by_name: dict[str, list[Layer]]) -> None:
        source = self._source
        if source is None:
            raise ModelError(f"{self._title()} remembers nothing; give it a name or call set_input")
        if isinstance(source, str):
            found = by_name.get(source, [])
            if len(found) > 1 and found[0]._record["type"] == "step_input":
                raise ModelError(
                    f"{self._title()} remembers '{source}', but an input of its group has that "
                    "name too; to stack groups, give the state of each a name of its own"
                )
            if len(found) != 1:
                raise ModelError(
                    f"{self._title()} remembers '{source}', but its step has {len(found)} layers "
                    f"of that name; pass name='{source}' to the one layer that computes the state"
                )
            source = found[0]
        if not source._row.has_rows:
            raise ModelError(
                f"{self._title()} remembers {source._title()}, which has no rows; give that name "
                "to the layer that computes the state"
            )
        if source.size != self.size:
            raise ModelError(
                f"{self._title()} remembers {source._title()}; give the memory size={source.size}"
            )
        self._record["attrs"]["source"] = source
        self._needs.append(source)


@atomic
def memory(
    name: str | None,
    size: int,
    memory_name: str | None = None,
    is_seq: bool = False,
    boot_layer: Layer | None = None,
    boot_bias: BiasAttr = None,
    boot_bias_active_type: Act = None,
    boot_with_const_id: int | None = None,
) -> Layer:
    """Inside a step, the output that a layer of that step had one step earlier.

    At the first step it is zeros, unless one of the `boot_*` arguments says otherwise.

    Args:
        name: The layer to remember, which may be made later. With None, call `set_input(layer)`
            on the result.
        size: That layer's size.
        memory_name: The memory's own name, if `name` is None.
        is_seq: Has no effect; a memory is a sequence if its layer is.
        boot_layer: A layer from just outside the group, with a row or a sequence for each sample.
        boot_bias: An `attr.Param`, to start from a trained row (1, size).
        boot_bias_active_type: The activation of that row; Linear by default.
        boot_with_const_id: An id to start from, for a layer that gives ids.
    """
    memory_name = choose_name("memory", memory_name, "memory")
    if name is not None:
        memory_name = choose_name("memory", name, None) + "+delay1"
    build = Builder("memory", memory_name, None, Memory)
    if build.step is None:
        raise build.error("a memory exists only in the step of a recurrent_group or a beam_search")
    size = build.whole("size", size)
    has_bias = boot_bias is not None and boot_bias is not False
    if (boot_layer is not None) + has_bias + (boot_with_const_id is not None) > 1:
        raise build.error("give only one of boot_layer, boot_bias and boot_with_const_id")
    attrs: dict[str, Any] = {}
    holds = Holds.VALUES if has_bias else Holds.ANY
    if boot_layer is not None:
        boot_layer = attrs["boot_layer"] = build.layer("boot_layer", boot_layer)
        if boot_layer._step is not build.step.enclosing:
            raise build.error(
                f"boot_layer is {boot_layer._title()}, but must be a layer from just outside this "
                "group; make it before the group, and do not pass it through the group's input"
            )
        build.need_size("boot_layer", boot_layer, size)
        holds = boot_layer._row.holds
    elif has_bias:
        if not isinstance(boot_bias, ParameterAttribute):
            raise build.wrong_type("boot_bias", boot_bias, "an attr.Param")
        build.bias((1, size), boot_bias, default=True)
        act = boot_bias_active_type or activation.Linear()
        attrs["boot_act"] = build.activation_name("boot_bias_active_type", act)
    elif boot_with_const_id is not None:
        attrs["boot_with_const_id"] = build.whole(
            "boot_with_const_id", boot_with_const_id, 0, size - 1
        )
        holds = Holds.IDS
    needs = [] if boot_layer is None else [boot_layer]
    like = boot_layer if boot_layer is not None and boot_layer.size == size else None
    result = build.finish(size, attrs, holds=holds, like=like, needs=needs)
    assert isinstance(result, Memory)
    return result._remember(name)


def is_setting(item: object) -> bool:
    """Tell whether an item of a group's input is a plain value, such as a size, for its step."""
    if isinstance(item, list | tuple):
        return all(map(is_setting, item))
    if isinstance(item, Layer):
        return not item._row.has_rows
    # The parts of a model that are no layers all say where they belong.
    return not hasattr(item, "_misuse")


def with_settings(step: Callable[..., Layers], items: Sequence[object]) -> Callable[..., Layers]:
    """Return `step` as a function of its layers, with the other items filled in."""

    def call(*layers: Layer) -> Layers:
        given = iter(layers)
        return step(*(item if is_setting(item) else next(given) for item in items))

    return call


class GroupBuilder(Builder):
    """Builds a group: its own layer, the layers of its step, and those that leave it."""

    def __init__(self, layer_type: str, name: str | None, function: object) -> None:
        super().__init__(layer_type, name, layer_type)
        if not callable(function):
            raise self.wrong_type("step", function, "a function that makes the layers of one step")
        if self.result.full_name.count("@") >= MAX_GROUP_DEPTH:
            raise self.error(f"groups can be nested only {MAX_GROUP_DEPTH} deep")
        self.inner = StepScope(self.result.full_name, self.step)
        self.returned: list[Layer] = []
        self._arguments: dict[Layer, Layer] = {}
        self.statics: list[Layer] = []

    def run_step(self, function: Callable[..., object]) -> None:
        """Call `function` with an argument for each input read, and bind its memories."""
        token = current_step.set(self.inner)
        try:
            links = zip(self.roles, self.inputs, strict=True)
            result = function(*(self._argument(role, outer) for role, outer in links))
            call = Call(self.subject)
            call.where = self.where
            self.returned = call.read_all("what the step returned", result, Holds.ANY)
        finally:
            current_step.reset(token)
        by_name: dict[str, list[Layer]] = {}
        for layer in self.inner.layers:
            by_name.setdefault(layer.name, []).append(layer)
        for layer in self.inner.layers:
            if isinstance(layer, Memory):
                layer._bind(by_name)
                for boot in layer.parents:
                    self.read("boot", boot, Holds.ANY)

    def finish_group(self, attrs: dict[str, Any], needs: Sequence[Layer] = ()) -> list[Layer]:
        """Return the step's results as seen from outside.

        Every model with the group has its in-links and `needs`; the rest only if they are used.
        """
        distinct = list(dict.fromkeys(self.returned))
        for layer in distinct:
            if layer._row.level == 2:
                raise self.error(f"the step returned {layer._title()}, which is already nested")
        needs = [*self._arguments.values(), *needs]
        group = self.inner.group = self.finish(0, {**attrs, "outputs": distinct}, needs=needs)
        outside = {layer: self._output(group, layer) for layer in distinct}
        return [outside[layer] for layer in self.returned]

    def _argument(self, role: str, outer: Layer) -> Layer:
        static = role == "static"
        if not static and outer in self._arguments:
            return self._arguments[outer]
        build = Builder("step_input", next_name("memory") if static else outer.name, None)
        level = outer._row.level
        layer = build.finish(
            outer.size,
            {"outer": outer, "static": static},
            level=level if static or level is None else max(level - 1, 0),
            holds=outer._row.holds,
            like=outer,
            needs=[outer],
        )
        if static:
            self.statics.append(layer)
            return layer
        build.pass_on_image(outer)
        layer._stand_for(outer)
        self._arguments[outer] = layer
        return layer

    def _output(self, group: Layer, inner: Layer) -> Layer:
        build = Builder("group_output", inner.name, None)
        build.read("input", group, Holds.ANY)
        level = inner._row.level
        layer = build.finish(
            inner.size,
            {"output": inner},
            level=None if level is None or group.layer_type == "beam_search" else level + 1,
            holds=inner._row.holds,
            like=inner,
            needs=[group, inner],
        )
        layer.activation, layer.num_filters = inner.activation, inner.num_filters
        layer.reverse = group.reverse
        return layer


@atomic
def recurrent_group(
    step: Callable[..., Layers],
    input: Layer | StaticInput | Sequence[object],
    reverse: bool = False,
    name: str | None = None,
    targetInlink: Layer | None = None,  # noqa: N803
    *,
    is_generating: bool = False,
) -> Any:
    """Run the layers that `step` makes once for each time step, with shared parameters.

    `step` is called once, now, with an argument for each input. At step t that is row t of a plain
    sequence, sub-sequence t of a nested one, the row of a layer that is no sequence, or all of a
    `StaticInput`. Within a sample, all sequences but static ones must be equally long. Use `memory`
    to read the previous step. A layer `n` of the step has the full name `n@<name>`. An input that
    is no layer, such as a size or a name, reaches `step` as it is.

    `reverse` runs from the last step to the first, and the results keep the order of the input.
    `targetInlink` and `is_generating` are accepted, since what they said follows from the inputs.

    Returns:
        For each layer that `step` returns, its results of all steps, which is one level deeper: one
        layer if there is one, else a list.
    """
    build = GroupBuilder("recurrent_group", name, step)
    in_links = []
    items = build.items("input", input)
    for item in items:
        if isinstance(item, StaticInput):
            build.read("static", item.input, Holds.ANY)
        elif not is_setting(item):
            in_links.append(build.read("in_link", build.layer("input", item), Holds.ANY))
    if not build.inputs:
        raise build.wrong_type("input", input, "a layer, or a list that holds one")
    if not in_links:
        raise build.error("all its inputs are static, but it needs a sequence to step through")
    if all(layer._row.level == 0 for layer in in_links):
        build.need_level("at least one input", in_links[0])
    build.result.reverse = bool(reverse)
    build.run_step(with_settings(step, items))
    outputs = build.finish_group({"reverse": bool(reverse)})
    return outputs[0] if len(outputs) == 1 else outputs
