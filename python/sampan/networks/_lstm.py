"""Networks of LSTM cells."""

from sampan import layer
from sampan._base.checks import Checks
from sampan._graph.builder import Act, BiasAttr, LayerAttr, ParamAttr
from sampan._graph.call import Call, choose_name
from sampan._graph.layer import Layer
from sampan._graph.names import atomic
from sampan.layer._recurrent import LSTM_GATES, cell_size
from sampan.networks._directions import join_directions


@atomic
def simple_lstm(
    input: Layer,
    size: int,
    name: str | None = None,
    reverse: bool = False,
    mat_param_attr: ParamAttr = None,
    bias_param_attr: BiasAttr = None,
    inner_param_attr: ParamAttr = None,
    act: Act = None,
    gate_act: Act = None,
    state_act: Act = None,
    mixed_layer_attr: LayerAttr = None,
    lstm_cell_attr: LayerAttr = None,
) -> Layer:
    """An LSTM over a sequence of any width, which gives a sequence of `size`.

    `lstm_transform_<name>` projects the input by a weight (input.size, 4 * size), and takes
    `mat_param_attr` and `mixed_layer_attr`. The other arguments go to the `lstmemory` `<name>`.
    """
    name = choose_name("simple_lstm", name, "lstm")
    size = Checks(f"simple_lstm '{name}'").whole("size", size)
    projection = layer.full_matrix_projection(input, param_attr=mat_param_attr)
    gates = layer.mixed(
        LSTM_GATES * size, projection, f"lstm_transform_{name}", layer_attr=mixed_layer_attr
    )
    return layer.lstmemory(
        gates,
        name,
        size,
        reverse,
        act,
        gate_act,
        state_act,
        bias_param_attr,
        inner_param_attr,
        lstm_cell_attr,
    )


@atomic
def bidirectional_lstm(
    input: Layer,
    size: int,
    name: str | None = None,
    return_seq: bool = False,
    fwd_mat_param_attr: ParamAttr = None,
    fwd_bias_param_attr: BiasAttr = None,
    fwd_inner_param_attr: ParamAttr = None,
    fwd_act: Act = None,
    fwd_gate_act: Act = None,
    fwd_state_act: Act = None,
    fwd_mixed_layer_attr: LayerAttr = None,
    fwd_lstm_cell_attr: LayerAttr = None,
    bwd_mat_param_attr: ParamAttr = None,
    bwd_bias_param_attr: BiasAttr = None,
    bwd_inner_param_attr: ParamAttr = None,
    bwd_act: Act = None,
    bwd_gate_act: Act = None,
    bwd_state_act: Act = None,
    bwd_mixed_layer_attr: LayerAttr = None,
    bwd_lstm_cell_attr: LayerAttr = None,
    last_seq_attr: LayerAttr = None,
    first_seq_attr: LayerAttr = None,
    concat_attr: LayerAttr = None,
    concat_act: Act = None,
) -> Layer:
    """A forward and a backward `simple_lstm` side by side, of size 2 * `size`.

    The result is their final states, one row for each sample, or with `return_seq` the whole
    sequence. `<name>_fw` and `<name>_bw` take the `fwd_*` and `bwd_*` arguments.
    """
    name = choose_name("bidirectional_lstm", name, "bidirectional_lstm")
    forward = simple_lstm(
        input,
        size,
        f"{name}_fw",
        False,
        fwd_mat_param_attr,
        fwd_bias_param_attr,
        fwd_inner_param_attr,
        fwd_act,
        fwd_gate_act,
        fwd_state_act,
        fwd_mixed_layer_attr,
        fwd_lstm_cell_attr,
    )
    backward = simple_lstm(
        input,
        size,
        f"{name}_bw",
        True,
        bwd_mat_param_attr,
        bwd_bias_param_attr,
        bwd_inner_param_attr,
        bwd_act,
        bwd_gate_act,
        bwd_state_act,
        bwd_mixed_layer_attr,
        bwd_lstm_cell_attr,
    )
    return join_directions(
        name, forward, backward, return_seq, last_seq_attr, first_seq_attr, concat_attr, concat_act
    )


@atomic
def lstmemory_unit(
    input: Layer,
    out_memory: Layer | None = None,
    name: str | None = None,
    size: int | None = None,
    param_attr: ParamAttr = None,
    act: Act = None,
    gate_act: Act = None,
    state_act: Act = None,
    input_proj_bias_attr: BiasAttr = None,
    input_proj_layer_attr: LayerAttr = None,
    lstm_bias_attr: BiasAttr = None,
    lstm_layer_attr: LayerAttr = None,
    *,
    mixed_bias_attr: BiasAttr = None,
    mixed_layer_attr: LayerAttr = None,
    get_output_layer_attr: LayerAttr = None,
) -> Layer:
    """An LSTM cell with its memories, for use in a step. The input has size 4 * `size`.

    `<name>_input_recurrent` adds h @ w to the input, where h is `out_memory` or else the cell's
    previous output, and has a bias only if `input_proj_bias_attr` asks. `<name>` is a
    `layer.lstm_step`, and `<name>_state` its cell state. `mixed_*` are older names for
    `input_proj_*`. `get_output_layer_attr` is for `<name>_state`.
    """
    name = choose_name("lstmemory_unit", name, "lstm_unit")
    call = Call(f"lstmemory_unit '{name}'")
    size = cell_size(call, call.read("input", input), LSTM_GATES, size)
    previous = layer.memory(name, size) if out_memory is None else out_memory
    state = layer.memory(f"{name}_state", size)
    gates = layer.mixed(
        input=[
            layer.identity_projection(input),
            layer.full_matrix_projection(previous, param_attr=param_attr),
        ],
        name=f"{name}_input_recurrent",
        bias_attr=mixed_bias_attr if input_proj_bias_attr is None else input_proj_bias_attr,
        layer_attr=input_proj_layer_attr or mixed_layer_attr,
    )
    cell = layer.lstm_step(
        gates, state, size, act, name, gate_act, state_act, lstm_bias_attr, lstm_layer_attr
    )
    layer.get_output(cell, "state", f"{name}_state", get_output_layer_attr)
    return cell


@atomic
def lstmemory_group(
    input: Layer,
    size: int | None = None,
    name: str | None = None,
    out_memory: Layer | None = None,
    reverse: bool = False,
    param_attr: ParamAttr = None,
    act: Act = None,
    gate_act: Act = None,
    state_act: Act = None,
    input_proj_bias_attr: BiasAttr = None,
    input_proj_layer_attr: LayerAttr = None,
    lstm_bias_attr: BiasAttr = None,
    lstm_layer_attr: LayerAttr = None,
    *,
    mixed_bias_attr: BiasAttr = None,
    mixed_layer_attr: LayerAttr = None,
    get_output_layer_attr: LayerAttr = None,
) -> Layer:
    """`lstmemory_unit` along a sequence, in the group `<name>_recurrent_group`.

    It computes what `layer.lstmemory` does, but by default without biases on the gates.
    """
    name = choose_name("lstmemory_group", name, "lstm_group")

    def step(x: Layer) -> Layer:
        return lstmemory_unit(
            x,
            out_memory,
            name,
            size,
            param_attr,
            act,
            gate_act,
            state_act,
            input_proj_bias_attr,
            input_proj_layer_attr,
            lstm_bias_attr,
            lstm_layer_attr,
            mixed_bias_attr=mixed_bias_attr,
            mixed_layer_attr=mixed_layer_attr,
            get_output_layer_attr=get_output_layer_attr,
        )

    states: Layer = layer.recurrent_group(step, input, reverse, f"{name}_recurrent_group")
    return states
