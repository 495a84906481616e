"""Layers that work along sequences, and the built-in recurrent cells."""

from collections.abc import Sequence
from typing import Any

from sampan._errors import ModelError
from sampan.legacy.fluid._helper import LayerHelper, integers
from sampan.legacy.fluid._lowering.recurrent import ACTIVATIONS
from sampan.legacy.fluid._types import element_type
from sampan.legacy.fluid.framework import Variable

__all__ = [
    "dynamic_gru",
    "dynamic_lstm",
    "gru_unit",
    "lod_reset",
    "sequence_conv",
    "sequence_expand",
    "sequence_expand_as",
    "sequence_first_step",
    "sequence_last_step",
    "sequence_mask",
    "sequence_pad",
    "sequence_pool",
    "sequence_reshape",
    "sequence_softmax",
]


def sequence_pool(
    input: Variable, pool_type: str, is_test: bool = False, pad_value: float = 0.0
) -> Variable:
    """Reduce each innermost sequence by its sum, average, sqrt, max, first or last step."""
    attrs = {"pooltype": str(pool_type).upper(), "pad_value": float(pad_value), "is_test": is_test}
    return LayerHelper("sequence_pool").ops("sequence_pool", {"X": input}, "Out MaxIndex", **attrs)[
        0
    ]


def sequence_first_step(input: Variable) -> Variable:
    """Return the first step of each innermost sequence."""
    return sequence_pool(input, "first")


def sequence_last_step(input: Variable) -> Variable:
    """Return the last step of each innermost sequence."""
    return sequence_pool(input, "last")


def sequence_softmax(input: Variable, use_cudnn: bool = False, name: str | None = None) -> Variable:
    """Return the softmax over time of one number for each step."""
    return LayerHelper("sequence_softmax", name).op("sequence_softmax", {"X": input})


def sequence_conv(
    input: Variable,
    num_filters: int,
    filter_size: int = 3,
    filter_stride: int = 1,
    padding: bool | None = True,
    padding_start: int | None = None,
    bias_attr: Any = None,
    param_attr: Any = None,
    act: str | None = None,
    name: str | None = None,
) -> Variable:
    """Convolve along time, with zeros beyond the ends of each sequence."""
    helper = LayerHelper("sequence_conv", name)
    (size,) = integers(helper.kind, filter_size, 1)
    filters = helper.parameter(param_attr, [size * helper.variable(input).shape[1], num_filters])
    y = helper.op(
        "sequence_conv",
        {"X": input, "Filter": filters},
        contextLength=size,
        contextStart=-(size // 2) if padding_start is None else padding_start,
        contextStride=filter_stride,
    )
    return helper.activate(helper.add_bias(y, bias_attr, 1), act)


def sequence_expand(
    x: Variable, y: Variable, ref_level: int = -1, name: str | None = None
) -> Variable:
    """Repeat item i of x, a row or a sequence, as often as sequence i of y's level is long."""
    return LayerHelper("sequence_expand", name).op(
        "sequence_expand", {"X": x, "Y": y}, ref_level=ref_level
    )


def sequence_expand_as(x: Variable, y: Variable, name: str | None = None) -> Variable:
    """Repeat each row of x over the steps of its sequence in y."""
    return LayerHelper("sequence_expand_as", name).op("sequence_expand_as", {"X": x, "Y": y})


def lod_reset(
    x: Variable, y: Variable | None = None, target_lod: Sequence[int] | None = None
) -> Variable:
    """Give the same rows the offsets of y, or else these offsets."""
    offsets = [] if target_lod is None else integers("lod_reset", target_lod)
    return LayerHelper("lod_reset").op("lod_reset", {"X": x, "Y": y}, target_lod=offsets)


def sequence_reshape(input: Variable, new_dim: int) -> Variable:
    """Cut each sequence's numbers into steps of another width."""
    (width,) = integers("sequence_reshape", new_dim, 1)
    return LayerHelper("sequence_reshape").op("sequence_reshape", {"X": input}, new_dim=width)


def sequence_pad(
    x: Variable, pad_value: Variable, maxlen: int | None = None, name: str | None = None
) -> tuple[Variable, Variable]:
    """Return the sequences padded to `maxlen` steps, and their lengths."""
    (length,) = integers("sequence_pad", -1 if maxlen is None else maxlen, 1)
    padded, lengths = LayerHelper("sequence_pad", name).ops(
        "sequence_pad", {"X": x, "PadValue": pad_value}, "Out Length", padded_length=length
    )
    return padded, lengths


def sequence_mask(
    x: Variable, maxlen: int | None = None, dtype: Any = "int64", name: str | None = None
) -> Variable:
    """Add an axis of `maxlen` positions, which are 1 below each length and 0 from it on."""
    (length,) = integers("sequence_mask", -1 if maxlen is None else maxlen, 1)
    attrs = {"maxlen": length, "out_dtype": int(element_type(dtype))}
    return LayerHelper("sequence_mask", name).op("sequence_mask", {"X": x}, **attrs)


def _units(kind: str, size: int, gates: int) -> int:
    (size,) = integers(kind, size, 1)
    if size % gates:
        raise ModelError(f"{kind}: size is {size}, but must be {gates} times the number of units")
    return size // gates


def dynamic_lstm(
    input: Variable,
    size: int,
    h_0: Variable | None = None,
    c_0: Variable | None = None,
    param_attr: Any = None,
    bias_attr: Any = None,
    use_peepholes: bool = True,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    candidate_activation: str = "tanh",
    dtype: Any = "float32",
    name: str | None = None,
) -> tuple[Variable, Variable]:
    """Run an LSTM over projected inputs, and return its hidden and cell states. `size` is 4D."""
    helper, units = LayerHelper("lstm", name), _units("dynamic_lstm", size, 4)
    weight = helper.parameter(param_attr, [units, 4 * units])
    bias = helper.bias(bias_attr, [1, (7 if use_peepholes else 4) * units])
    hidden, cell, *_ = helper.ops(
        "lstm",
        {"Input": input, "Weight": weight, "Bias": bias, "H0": h_0, "C0": c_0},
        "Hidden Cell BatchGate BatchCellPreAct",
        use_peepholes=bool(use_peepholes),
        is_reverse=bool(is_reverse),
        gate_activation=gate_activation,
        cell_activation=cell_activation,
        candidate_activation=candidate_activation,
    )
    return hidden, cell


def dynamic_gru(
    input: Variable,
    size: int,
    param_attr: Any = None,
    bias_attr: Any = None,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    candidate_activation: str = "tanh",
    h_0: Variable | None = None,
    origin_mode: bool = False,
) -> Variable:
    """Run a GRU over projected inputs of 3D numbers. `size` is D."""
    helper = LayerHelper("gru")
    weight, bias = (
        helper.parameter(param_attr, [size, 3 * size]),
        helper.bias(bias_attr, [1, 3 * size]),
    )
    return helper.ops(
        "gru",
        {"Input": input, "Weight": weight, "Bias": bias, "H0": h_0},
        "Hidden BatchGate BatchResetHiddenPrev BatchHidden",
        is_reverse=bool(is_reverse),
        gate_activation=gate_activation,
        activation=candidate_activation,
        origin_mode=bool(origin_mode),
    )[0]


def gru_unit(
    input: Variable,
    hidden: Variable,
    size: int,
    param_attr: Any = None,
    bias_attr: Any = None,
    activation: str = "tanh",
    gate_activation: str = "sigmoid",
    origin_mode: bool = False,
) -> tuple[Variable, Variable, Variable]:
    """Take one step of a GRU, and return the new state, r * h and [u, r, c]. `size` is 3D."""
    helper, units = LayerHelper("gru_unit"), _units("gru_unit", size, 3)
    if not {activation, gate_activation} <= set(ACTIVATIONS):
        raise ModelError(
            f"gru_unit: its activations are {activation!r} and {gate_activation!r}, but must be "
            f"among {ACTIVATIONS}"
        )
    weight, bias = (
        helper.parameter(param_attr, [units, 3 * units]),
        helper.bias(bias_attr, [1, 3 * units]),
    )
    gates, reset, state = helper.ops(
        "gru_unit",
        {"Input": input, "HiddenPrev": hidden, "Weight": weight, "Bias": bias},
        "Gate ResetHiddenPrev Hidden",
        activation=ACTIVATIONS.index(activation),
        gate_activation=ACTIVATIONS.index(gate_activation),
        origin_mode=bool(origin_mode),
    )
    return state, reset, gates
