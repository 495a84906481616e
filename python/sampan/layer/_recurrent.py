"""The built-in recurrent layers, and their single steps for use in a group."""

from typing import Any

from sampan import activation
from sampan._graph.builder import (
    DROPOUT,
    DROPOUT_AND_CLIPPING,
    Act,
    BiasAttr,
    Builder,
    LayerAttr,
    ParamAttr,
)
from sampan._graph.call import Call, choose_name
from sampan._graph.layer import Holds, Layer
from sampan._graph.names import atomic
from sampan.attr import ParameterAttribute
from sampan.layer._mixed import mixed
from sampan.layer._terms import dotmul_operator, full_matrix_projection, identity_projection

LSTM_GATES = 4
GRU_GATES = 3


def cell_size(call: Call, x: Layer, gates: int, size: int | None) -> int:
    """Return the size of a cell whose input holds one block for each gate."""
    cure = f"project it with layer.fc(size={gates} * size, act=activation.Linear())"
    if size is not None and x.size != gates * call.whole("size", size):
        raise call.error(
            f"a cell of size {size} needs an input of size {gates * size}, but has {x._title()}; "
            + cure
        )
    if x.size % gates:
        raise call.error(
            f"the input's size must be {gates} times the cell's, but it is {x._title()}; {cure}"
        )
    return x.size // gates


def _cell_activations(build: Builder, **given: Act) -> dict[str, Any]:
    names = {}
    for argument, act in given.items():
        if act is None:
            act = activation.Sigmoid() if argument == "gate_act" else activation.Tanh()
        names[argument] = build.activation_name(argument, act)
        if names[argument] not in ("tanh", "sigmoid", "relu", "linear"):
            raise build.error(f"{argument} is {act!r}, but must be Tanh, Sigmoid, Relu or Linear")
        if argument == "act":
            build.result.activation = act
    return names


def _read_sequence(build: Builder, input: Layer, reverse: bool) -> Layer:
    x = build.read("input", input)
    build.need_level("input", x)
    build.result.reverse = bool(reverse)
    return x


@atomic
def recurrent(
    input: Layer,
    act: Act = None,
    bias_attr: BiasAttr = None,
    param_attr: ParamAttr = None,
    name: str | None = None,
    reverse: bool = False,
    layer_attr: LayerAttr = None,
) -> Layer:
    """A plain recurrence over each sequence: h[t] = act(x[t] + h[t - 1] @ w + bias), from h = 0.

    The weight is (input.size, input.size), and `act` is Tanh by default. With `reverse` it runs
    from the last step to the first, and each result stays at the position of its input.
    """
    build = Builder("recurrent", name, "recurrent_layer")
    x = _read_sequence(build, input, reverse)
    build.weight((x.size, x.size), param_attr)
    build.bias((1, x.size), bias_attr, default=True)
    build.extra(layer_attr)
    build.result.activation = activation.Tanh() if act is None else act
    attrs = {"act": build.activation_name("act", build.result.activation), "reverse": bool(reverse)}
    return build.finish(x.size, attrs)


@atomic
def lstmemory(
    input: Layer,
    name: str | None = None,
    size: int | None = None,
    reverse: bool = False,
    act: Act = None,
    gate_act: Act = None,
    state_act: Act = None,
    bias_attr: BiasAttr = None,
    param_attr: ParamAttr = None,
    layer_attr: LayerAttr = None,
) -> Layer:
    """An LSTM with peepholes over each sequence, of size H = input.size / 4.

    The input is already projected; `networks.simple_lstm` does that too. From h = c = 0:

        a, i, f, o = split(x[t] + h @ w + bias[:4H])
        c = act(a) * gate_act(i + p_i * c) + gate_act(f + p_f * c) * c
        h = gate_act(o + p_o * c) * state_act(c)

    The weight reports the shape (H, H, 4) and is stored as H rows of 4H. The bias is (1, 7H), and
    ends with p_i, p_f and p_o. `gate_act` is Sigmoid by default, and the others Tanh. `reverse`
    runs backwards. Dropout acts on the finished sequence.
    """
    build = Builder("lstmemory", name, "lstmemory")
    size = cell_size(build, _read_sequence(build, input, reverse), LSTM_GATES, size)
    build.weight((size, size, LSTM_GATES), param_attr)
    build.bias((1, 7 * size), bias_attr, default=True)
    build.extra(layer_attr, DROPOUT)
    attrs = _cell_activations(build, act=act, gate_act=gate_act, state_act=state_act)
    return build.finish(size, {**attrs, "reverse": bool(reverse)})


@atomic
def grumemory(
    input: Layer,
    size: int | None = None,
    name: str | None = None,
    reverse: bool = False,
    act: Act = None,
    gate_act: Act = None,
    bias_attr: BiasAttr = None,
    param_attr: ParamAttr = None,
    layer_attr: LayerAttr = None,
) -> Layer:
    """A GRU over each sequence, of size H = input.size / 3.

    The input is already projected; `networks.simple_gru2` does that too. From h = 0:

        x_u, x_r, x_c = split(x[t] + bias)
        u, r = split(gate_act([x_u, x_r] + h @ w_g))
        h = (1 - u) * h + u * act(x_c + (r * h) @ w_c)

    The weight reports the shape (H, 3H), and stores w_g (H, 2H) and then w_c (H, H). `act` is Tanh
    by default, and `gate_act` Sigmoid. `reverse` runs backwards.
    """
    build = Builder("grumemory", name, "gru")
    size = cell_size(build, _read_sequence(build, input, reverse), GRU_GATES, size)
    build.weight((size, GRU_GATES * size), param_attr)
    build.bias((1, GRU_GATES * size), bias_attr, default=True)
    build.extra(layer_attr, DROPOUT)
    attrs = _cell_activations(build, act=act, gate_act=gate_act)
    return build.finish(size, {**attrs, "reverse": bool(reverse)})


@atomic
def lstm_step(
    input: Layer,
    state: Layer,
    size: int | None = None,
    act: Act = None,
    name: str | None = None,
    gate_act: Act = None,
    state_act: Act = None,
    bias_attr: BiasAttr = None,
    layer_attr: LayerAttr = None,
) -> Layer:
    """One step of `lstmemory`, from the previous cell `state` (H) and all gate inputs (4H).

    The input already includes h @ w, and the bias (1, 3H) holds only the peepholes. The result is
    h, and `get_output(result, 'state')` is the new cell state.
    """
    build = Builder("lstm_step", name, "lstm_step")
    size = cell_size(build, build.read("input", input), LSTM_GATES, size)
    build.need_size("state", build.read("state", state), size)
    build.bias((1, 3 * size), bias_attr, default=True)
    build.extra(layer_attr)
    build.result.outputs.append("state")
    attrs = _cell_activations(build, act=act, gate_act=gate_act, state_act=state_act)
    return build.finish(size, attrs)


@atomic
def get_output(
    input: Layer, arg_name: str, name: str | None = None, layer_attr: LayerAttr = None
) -> Layer:
    """One of `input.outputs` as a layer, such as the 'state' of an `lstm_step`."""
    build = Builder("get_output", name, "get_output_layer")
    x = build.read("input", input, Holds.ANY)
    build.choice(f"arg_name, an output of {x._title()},", arg_name, x.outputs)
    build.extra(layer_attr, DROPOUT_AND_CLIPPING)
    return build.finish(x.size, {"arg_name": arg_name}, holds=x._row.holds)


@atomic
def gru_step(
    input: Layer,
    output_mem: Layer,
    size: int | None = None,
    act: Act = None,
    name: str | None = None,
    gate_act: Act = None,
    bias_attr: BiasAttr = None,
    param_attr: ParamAttr = None,
    layer_attr: LayerAttr = None,
) -> Layer:
    """One step of `grumemory`, with the same parameters, from the previous h, `output_mem`.

    The input has size 3H; `output_mem` and the result have size H.
    """
    build = Builder("gru_step", name, "gru_step")
    size = cell_size(build, build.read("input", input), GRU_GATES, size)
    build.need_size("output_mem", build.read("output_mem", output_mem), size)
    build.weight((size, GRU_GATES * size), param_attr)
    build.bias((1, GRU_GATES * size), bias_attr, default=True)
    build.extra(layer_attr)
    return build.finish(size, _cell_activations(build, act=act, gate_act=gate_act))


@atomic
def gru_step_naive(
    input: Layer,
    output_mem: Layer,
    size: int | None = None,
    name: str | None = None,
    act: Act = None,
    gate_act: Act = None,
    bias_attr: BiasAttr = None,
    param_attr: ParamAttr = None,
    layer_attr: LayerAttr = None,
) -> Layer:
    """`gru_step` made of `mixed` layers, which allows any activation, dropout and error clipping.

    `<name>_update`, `<name>_reset` and `<name>_output_candidate` each have a weight (H, H), a bias
    and the `layer_attr`.
    """
    name = choose_name("gru_step_naive layer", name, "gru_step_naive")
    call = Call(f"gru_step_naive layer '{name}'")
    width = cell_size(call, call.read("input", input), GRU_GATES, size)
    call.need_size("output_mem", call.read("output_mem", output_mem), width)
    if isinstance(bias_attr, ParameterAttribute) and "parameter_name" in bias_attr.attr:
        raise call.error("bias_attr has a name, which its three biases cannot share; leave it out")

    def block(index: int, suffix: str, state: Layer, block_act: Act) -> Layer:
        terms = [
            identity_projection(input, offset=index * width),
            full_matrix_projection(state, param_attr=param_attr),
        ]
        bias = True if bias_attr is None else bias_attr
        return mixed(width, terms, f"{name}_{suffix}", block_act, bias, layer_attr)

    update = block(0, "update", output_mem, gate_act or activation.Sigmoid())
    reset = block(1, "reset", output_mem, gate_act or activation.Sigmoid())
    kept = mixed(input=dotmul_operator(output_mem, reset), name=f"{name}_reset_output")
    candidate = block(2, "output_candidate", kept, act or activation.Tanh())
    terms = [
        identity_projection(output_mem),
        dotmul_operator(output_mem, update, scale=-1),
        dotmul_operator(candidate, update),
    ]
    return mixed(input=terms, name=name)
