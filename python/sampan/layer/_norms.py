"""Layers that normalise or rescale their input."""

from collections.abc import Sequence

from sampan import activation
from sampan._graph.builder import (
    DROPOUT_AND_CLIPPING,
    Act,
    BiasAttr,
    Builder,
    LayerAttr,
    ParamAttr,
)
from sampan._graph.layer import GlobalBatchNorm, Layer
from sampan._graph.names import atomic
from sampan._graph.parameter import ONES, ZEROS
from sampan.attr import ParameterAttribute


def _channels(build: Builder, x: Layer, num_channels: int | None) -> int | None:
    channels = x.num_filters if num_channels is None else build.whole("num_channels", num_channels)
    if channels is not None and x.size % channels:
        raise build.error(
            f"{x._title()} does not divide into {channels} channels; see num_channels"
        )
    return channels


@atomic
def batch_norm(
    input: Layer,
    act: Act = None,
    name: str | None = None,
    img3D: bool = False,  # noqa: N803
    num_channels: int | None = None,
    bias_attr: BiasAttr = None,
    param_attr: ParamAttr = None,
    layer_attr: LayerAttr = None,
    batch_norm_type: str | None = None,
    epsilon: float = 1e-5,
    moving_average_fraction: float = 0.9,
    use_global_stats: bool | None = None,
    mean_var_names: Sequence[str] | None = None,
) -> Layer:
    """act(w0 * (x - mean) / sqrt(variance + epsilon) + bias), for each channel.

    Training takes the statistics over all rows and pixels of the batch, and keeps moving averages
    of them in `w1` and `w2` for testing and inference. All parameters are (1, channels).

    Args:
        input: Vectors, sequences or images.
        act: Relu by default.
        name: The layer's name.
        img3D: Whether the input is a volume.
        num_channels: By default the input's channels, or for a plain vector its size.
        bias_attr: Of the shift, which starts at 0.
        param_attr: Of the scale, which starts at 1 if this is omitted.
        layer_attr: Dropout and error clipping.
        batch_norm_type: Has no effect.
        epsilon: At least 1e-5.
        moving_average_fraction: The share of an average that each batch leaves in place.
        use_global_stats: If False, testing and inference also use the batch's statistics.
            They leave the moving averages as they are. If True, and the scale and the shift are
            static, the layer is frozen: training too uses the averages, and leaves them alone.
        mean_var_names: Names for `w1` and `w2`.
    """
    build = Builder(
        "batch_norm", name, "batch_norm", GlobalBatchNorm if use_global_stats else Layer
    )
    x = build.read("input", input)
    channels = _channels(build, x, num_channels) or x.size
    names = [None, None] if mean_var_names is None else mean_var_names
    if not isinstance(names, list | tuple) or len(names) != 2:
        raise build.wrong_type("mean_var_names", names, "a list of 2 names")
    build.weight((1, channels), param_attr, omitted=ONES, smart=(0.0, channels**-0.5))
    for given in names:
        build.weight((1, channels), ParameterAttribute(given, is_static=True), smart=ZEROS)
    build.bias((1, channels), bias_attr, default=True)
    build.activate(act, activation.Relu)
    build.extra(layer_attr, DROPOUT_AND_CLIPPING)
    build.pass_on_image(x)
    build.result.num_filters = channels
    fraction = build.real("moving_average_fraction", moving_average_fraction, 0, 1)
    attrs = {
        "img3D": bool(img3D),
        "num_channels": channels,
        "epsilon": build.real("epsilon", epsilon, 1e-5),
        "moving_average_fraction": fraction,
        "use_global_stats": use_global_stats is None or bool(use_global_stats),
    }
    return build.finish(None, attrs)


@atomic
def layer_norm(
    input: Layer,
    act: Act = None,
    name: str | None = None,
    param_attr: ParamAttr = None,
    bias_attr: BiasAttr = None,
    layer_attr: LayerAttr = None,
    epsilon: float = 1e-5,
) -> Layer:
    """act(w0 * (x - mean) / sqrt(variance + epsilon) + bias), with each row's own statistics.

    It is Linear by default, and the same in training and inference. The gain `w0` and the bias are
    (1, input.size), and start at 1 and 0 unless their `attr.Param` gives a distribution.
    """
    build = Builder("layer_norm", name, "layer_norm")
    x = build.read("input", input)
    epsilon = build.real("epsilon", epsilon)
    if epsilon <= 0:
        raise build.error(f"epsilon is {epsilon}, but must be above 0")
    build.weight((1, x.size), param_attr, smart=ONES)
    build.bias((1, x.size), bias_attr, default=True, smart=ZEROS)
    build.activate(act)
    build.extra(layer_attr, DROPOUT_AND_CLIPPING)
    build.pass_on_image(x)
    build.result.num_filters = x.num_filters
    return build.finish(None, {"epsilon": epsilon})


@atomic
def sum_to_one_norm(input: Layer, name: str | None = None, layer_attr: LayerAttr = None) -> Layer:
    """Each row divided by its sum, which must be positive."""
    build = Builder("sum_to_one_norm", name, "sum_to_one_norm_layer")
    build.read("input", input)
    build.extra(layer_attr)
    return build.finish(None)


@atomic
def row_l2_norm(input: Layer, name: str | None = None, layer_attr: LayerAttr = None) -> Layer:
    """Each row divided by its Euclidean length. A row of zeros stays as it is."""
    build = Builder("row_l2_norm", name, "row_l2_norm_layer")
    build.read("input", input)
    build.extra(layer_attr)
    return build.finish(None)


@atomic
def scale_shift(
    input: Layer, name: str | None = None, param_attr: ParamAttr = None, bias_attr: BiasAttr = None
) -> Layer:
    """w * x + bias, where both are single trained numbers, of shape (1, 1)."""
    build = Builder("scale_shift", name, "scale_shift")
    build.read("input", input)
    build.weight((1, 1), param_attr)
    build.bias((1, 1), bias_attr, default=True)
    return build.finish(None)


@atomic
def prelu(
    input: Layer,
    name: str | None = None,
    partial_sum: int = 1,
    channel_shared: bool | None = None,
    num_channels: int | None = None,
    param_attr: ParamAttr = None,
    layer_attr: LayerAttr = None,
) -> Layer:
    """x where it is positive, else w * x, with trained slopes w that start at 0.25.

    Each run of `partial_sum` columns shares a slope. Instead, `channel_shared=True` gives one slope
    in all, and False one for each channel.
    """
    build = Builder("prelu", name, "prelu_layer")
    x = build.read("input", input)
    channels = _channels(build, x, num_channels)
    if channel_shared:
        partial_sum = x.size
    elif channel_shared is not None:
        if channels is None:
            raise build.error(f"the channels of {x._title()} are unknown; give num_channels")
        partial_sum = x.size // channels
    partial_sum = build.whole("partial_sum", partial_sum)
    if x.size % partial_sum:
        raise build.error(f"partial_sum is {partial_sum}, but must divide the size of {x._title()}")
    build.weight((1, x.size // partial_sum), param_attr, omitted=(0.25, 0.0))
    build.extra(layer_attr)
    build.pass_on_image(x)
    build.result.num_filters = channels
    attrs = {
        "partial_sum": partial_sum,
        "channel_shared": None if channel_shared is None else bool(channel_shared),
        "num_channels": channels,
    }
    return build.finish(x.size, attrs, like=x)
