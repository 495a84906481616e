"""Checks of the layers that one call reads."""

from collections.abc import Sequence

from sampan._base.checks import Checks
from sampan._graph import names
from sampan._graph.layer import Evaluator, Holds, Layer, creation_order, current_step

# The width of these layers' rows depends on the batch, whatever their `size` says.
_NOMINAL_SIZE = ("trans", "selective_fc", "kmax_seq_score", "detection_output", "ctc", "warp_ctc")


def choose_name(subject: str, name: str | None, stem: str | None) -> str:
    """Return the name given, once checked, or the next automatic one of `stem`."""
    if name is None and stem is not None:
        return names.next_name(stem)
    checks = Checks(subject)
    name = checks.text("name", name)
    if "@" in name:
        raise checks.error(f"the name {name!r} has an '@', which is kept for the layers of groups")
    return name


class Call(Checks):
    """Collects the inputs of a layer, a term or an evaluator, with the argument each came as."""

    def __init__(self, subject: str) -> None:
        super().__init__(subject)
        self.step = current_step.get()
        self.inputs: list[Layer] = []
        self.roles: list[str] = []

    def layer(self, argument: str, value: object) -> Layer:
        """Return `value` as a finished layer, without making it an input."""
        if isinstance(value, list | tuple) and len(value) == 1:
            value = value[0]
        if not isinstance(value, Layer):
            raise self.wrong_type(argument, value, "a layer" + getattr(value, "_misuse", ""))
        if value._serial is None:
            raise self.error(
                f"{argument} is {value._title()}, which is not finished; give it input=, or use it "
                "after its `with` block"
            )
        return value

    def read(self, role: str, value: object, holds: Holds = Holds.VALUES) -> Layer:
        """Add one input."""
        layer = self.layer(role, value)
        if not layer._row.has_rows:
            raise self.error(
                f"{role} is {layer._title()}, which has no rows; it serves as an operand of "
                "operators and of sampan.op, also inside a step"
            )
        return self.read_operand(layer, holds, role)

    def read_operand(self, value: object, holds: Holds, role: str = "input") -> Layer:
        """Add one input, which need not have rows."""
        layer = self.layer(role, value)
        if layer._step is not self.step and (layer._row.has_rows or not self._lies_within(layer)):
            raise self.error(f"{role} is {layer._title()}, {self._out_of_reach(layer)}")
        if holds is Holds.VALUES and layer._row.holds is Holds.IDS:
            raise self.error(
                f"{role} must hold values, but {layer._title()} holds ids; pass it through "
                "layer.embedding or op.one_hot first"
            )
        if holds is Holds.IDS and layer._row.holds is Holds.VALUES:
            raise self.error(
                f"{role} must hold ids, but {layer._title()} holds values; ids come from an "
                "integer_value data layer or from layer.max_id"
            )
        self.inputs.append(layer)
        self.roles.append(role)
        return layer

    def read_optional(self, role: str, value: object, holds: Holds = Holds.VALUES) -> Layer | None:
        """Add an input, unless it was omitted."""
        return None if value is None else self.read(role, value, holds)

    def read_all(self, role: str, value: object, holds: Holds = Holds.VALUES) -> list[Layer]:
        """Add one input or a list of them."""
        return [self.read(role, item, holds) for item in self.items(role, value)]

    def read_weight(self, value: object) -> None:
        """Add the optional input that holds a factor for each row."""
        if value is not None:
            self.need_size("weight", self.read("weight", value), 1)

    def items(self, argument: str, value: object) -> list[object]:
        """Return an argument that is one thing or several as a list, which must not be empty."""
        items = list(value) if isinstance(value, list | tuple) else [value]
        if not items:
            raise self.error(f"{argument} is an empty list")
        return items

    def need_size(self, argument: str, layer: Layer, size: int) -> None:
        """Require a certain width."""
        if layer.size != size and layer.layer_type not in _NOMINAL_SIZE:
            raise self.error(f"{argument} must have size {size}, but is {layer._title()}")

    def need_equal_sizes(
        self, layers: Sequence[Layer], cure: str = "an fc layer can bring one to the other's size"
    ) -> None:
        """Require one width."""
        known = [layer for layer in layers if layer.layer_type not in _NOMINAL_SIZE]
        for other in known[1:]:
            if other.size != known[0].size:
                raise self.error(
                    f"{known[0]._title()} and {other._title()} must have the same size; {cure}"
                )

    def need_level(self, argument: str, layer: Layer, level: int = 1) -> None:
        """Require a sequence (level 1) or a nested one (level 2), if the level is known yet."""
        if layer._row.level is None or layer._row.level >= level:
            return
        found = ("one row per sample (level 0)", "a plain sequence (level 1)")[layer._row.level]
        wanted, suffix = (
            ("a sequence", "_sequence") if level == 1 else ("a nested sequence", "_sub_sequence")
        )
        cure = f"give its data a *{suffix} type, and do not pool it before this layer"
        if self.step is not None:
            cure = "a step sees one element of each input; a StaticInput gives it a whole sequence"
        raise self.error(f"{argument} must be {wanted}, but {layer._title()} has {found}; {cure}")

    def watch(self, watcher: Layer | Evaluator) -> None:
        """Have every model that holds all the inputs find `watcher`."""
        names.on_failure(max(self.inputs, key=creation_order)._add_watcher(watcher))

    def _lies_within(self, layer: Layer) -> bool:
        """Tell whether this call is made where the layer was, or in a step inside that."""
        step = self.step
        while step is not None and step is not layer._step:
            step = step.enclosing
        return step is layer._step

    def _out_of_reach(self, layer: Layer) -> str:
        if layer._step is not None and not self._lies_within(layer):
            return (
                f"which belongs to the step of group '{layer._step.full_name}'; return it from "
                "that step and use what the group returns"
            )
        return (
            "which was made outside this step; add it to the group's input, as it is to step "
            "through it or as StaticInput(layer) to see all of it at every step"
        )
