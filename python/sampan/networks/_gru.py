"""Networks of GRU cells."""

from sampan import layer
from sampan._base.checks import Checks
from sampan._graph.builder import Act, BiasAttr, LayerAttr, ParamAttr
from sampan._graph.call import Call, choose_name
from sampan._graph.layer import Layer
from sampan._graph.names import atomic
from sampan.layer._recurrent import GRU_GATES, cell_size
from sampan.networks._directions import join_directions


@atomic
def gru_unit(
    input: Layer,
    memory_boot: Layer | None = None,
    size: int | None = None,
    name: str | None = None,
    gru_bias_attr: BiasAttr = None,
    gru_param_attr: ParamAttr = None,
    act: Act = None,
    gate_act: Act = None,
    gru_layer_attr: LayerAttr = None,
    naive: bool = False,
) -> Layer:
    """A GRU cell with its memory, for use in a step. The input has size 3 * `size`.

    It starts from `memory_boot`, or zeros. The cell is a `layer.gru_step`, or with `naive` a
    `layer.gru_step_naive`.
    """
    name = choose_name("gru_unit", name, "gru_unit")
    call = Call(f"gru_unit '{name}'")
    size = cell_size(call, call.read("input", input), GRU_GATES, size)
    previous = layer.memory(name, size, boot_layer=memory_boot)
    cell = layer.gru_step_naive if naive else layer.gru_step
    return cell(
        input,
        previous,
        size,
        name=name,
        act=act,
        gate_act=gate_act,
        bias_attr=gru_bias_attr,
        param_attr=gru_param_attr,
        layer_attr=gru_layer_attr,
    )


@atomic
def gru_group(
    input: Layer,
    memory_boot: Layer | None = None,
    size: int | None = None,
    name: str | None = None,
    reverse: bool = False,
    gru_bias_attr: BiasAttr = None,
    gru_param_attr: ParamAttr = None,
    act: Act = None,
    gate_act: Act = None,
    gru_layer_attr: LayerAttr = None,
    naive: bool = False,
) -> Layer:
    """`gru_unit` along a sequence, in the group `<name>_recurrent_group`."""
    name = choose_name("gru_group", name, "gru_group")

    def step(x: Layer) -> Layer:
        return gru_unit(
            x,
            memory_boot,
            size,
            name,
            gru_bias_attr,
            gru_param_attr,
            act,
            gate_act,
            gru_layer_attr,
            naive,
        )

    states: Layer = layer.recurrent_group(step, input, reverse, f"{name}_recurrent_group")
    return states


def _transform(
    name: str,
    input: Layer,
    size: int,
    param_attr: ParamAttr,
    bias_attr: BiasAttr,
    layer_attr: LayerAttr,
) -> Layer:
    size = Checks(f"GRU '{name}'").whole("size", size)
    projection = layer.full_matrix_projection(input, param_attr=param_attr)
    return layer.mixed(
        GRU_GATES * size, projection, f"{name}_transform", None, bias_attr, layer_attr
    )


@atomic
def simple_gru(
    input: Layer,
    size: int,
    name: str | None = None,
    reverse: bool = False,
    mixed_param_attr: ParamAttr = None,
    mixed_bias_param_attr: BiasAttr = None,
    mixed_layer_attr: LayerAttr = None,
    gru_bias_attr: BiasAttr = None,
    gru_param_attr: ParamAttr = None,
    act: Act = None,
    gate_act: Act = None,
    gru_layer_attr: LayerAttr = None,
    naive: bool = False,
) -> Layer:
    """`simple_gru2` with a `gru_group` as its cell, so that its parameters have other names."""
    name = choose_name("simple_gru", name, "simple_gru")
    gates = _transform(name, input, size, mixed_param_attr, mixed_bias_param_attr, mixed_layer_attr)
    return gru_group(
        gates,
        None,
        size,
        name,
        reverse,
        gru_bias_attr,
        gru_param_attr,
        act,
        gate_act,
        gru_layer_attr,
        naive,
    )


@atomic
def simple_gru2(
    input: Layer,
    size: int,
    name: str | None = None,
    reverse: bool = False,
    mixed_param_attr: ParamAttr = None,
    mixed_bias_attr: BiasAttr = None,
    gru_param_attr: ParamAttr = None,
    gru_bias_attr: BiasAttr = None,
    act: Act = None,
    gate_act: Act = None,
    mixed_layer_attr: LayerAttr = None,
    gru_cell_attr: LayerAttr = None,
) -> Layer:
    """A GRU over a sequence of any width, which gives a sequence of `size`.

    `<name>_transform` projects the input by a weight (input.size, 3 * size), and takes the
    `mixed_*` arguments. The others go to `<name>`, a `layer.grumemory`.
    """
    name = choose_name("simple_gru2", name, "simple_gru2")
    gates = _transform(name, input, size, mixed_param_attr, mixed_bias_attr, mixed_layer_attr)
    return layer.grumemory(
        gates, size, name, reverse, act, gate_act, gru_bias_attr, gru_param_attr, gru_cell_attr
    )


@atomic
def bidirectional_gru(
    input: Layer,
    size: int,
    name: str | None = None,
    return_seq: bool = False,
    fwd_mixed_param_attr: ParamAttr = None,
    fwd_mixed_bias_attr: BiasAttr = None,
    fwd_gru_param_attr: ParamAttr = None,
    fwd_gru_bias_attr: BiasAttr = None,
    fwd_act: Act = None,
    fwd_gate_act: Act = None,
    fwd_mixed_layer_attr: LayerAttr = None,
    fwd_gru_cell_attr: LayerAttr = None,
    bwd_mixed_param_attr: ParamAttr = None,
    bwd_mixed_bias_attr: BiasAttr = None,
    bwd_gru_param_attr: ParamAttr = None,
    bwd_gru_bias_attr: BiasAttr = None,
    bwd_act: Act = None,
    bwd_gate_act: Act = None,
    bwd_mixed_layer_attr: LayerAttr = None,
    bwd_gru_cell_attr: LayerAttr = None,
    last_seq_attr: LayerAttr = None,
    first_seq_attr: LayerAttr = None,
    concat_attr: LayerAttr = None,
    concat_act: Act = None,
) -> Layer:
    """A forward and a backward `simple_gru2` side by side, of size 2 * `size`.

    The result is their final states, one row for each sample, or with `return_seq` the whole
    sequence. `<name>_fw` and `<name>_bw` take the `fwd_*` and `bwd_*` arguments.
    """
    name = choose_name("bidirectional_gru", name, "bidirectional_gru")
    forward = simple_gru2(
        input,
        size,
        f"{name}_fw",
        False,
        fwd_mixed_param_attr,
        fwd_mixed_bias_attr,
        fwd_gru_param_attr,
        fwd_gru_bias_attr,
        fwd_act,
        fwd_gate_act,
        fwd_mixed_layer_attr,
        fwd_gru_cell_attr,
    )
    backward = simple_gru2(
        input,
        size,
        f"{name}_bw",
        True,
        bwd_mixed_param_attr,
        bwd_mixed_bias_attr,
        bwd_gru_param_attr,
        bwd_gru_bias_attr,
        bwd_act,
        bwd_gate_act,
        bwd_mixed_layer_attr,
        bwd_gru_cell_attr,
    )
    return join_directions(
        name, forward, backward, return_seq, last_seq_attr, first_seq_attr, concat_attr, concat_act
    )
