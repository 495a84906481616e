"""Connectionist temporal classification: costs for labels that are not aligned with the frames."""

from sampan._graph.builder import Builder, LayerAttr
from sampan._graph.layer import Holds, Layer
from sampan._graph.names import atomic


def _read(build: Builder, input: Layer, label: Layer, size: int | None) -> Layer:
    x, ids = build.read("input", input), build.read("label", label, Holds.IDS)
    build.need_level("input", x)
    build.need_level("label", ids)
    classes = ids.size + 1
    if size is not None and build.whole("size", size) != classes:
        raise build.error(
            f"size is {size}, but must be {classes}: the ids of {ids._title()}, and the blank"
        )
    build.need_size("input", x, classes)
    return x


@atomic
def ctc(
    input: Layer,
    label: Layer,
    size: int | None = None,
    name: str | None = None,
    norm_by_times: bool = False,
    layer_attr: LayerAttr = None,
) -> Layer:
    """-log P(label) for each sequence of frames, summed over all alignments.

    `input` holds probabilities of `label.size + 1` classes, the last being the blank. A sample with
    fewer frames than labels plus adjacent repeats gets cost 0, no gradient and a warning.
    `norm_by_times` divides the gradient, but not the cost, by the number of frames.

    Both inputs are sequences. The result has one row for each sample.
    """
    build = Builder("ctc", name, "ctc_layer")
    x = _read(build, input, label, size)
    build.extra(layer_attr)
    attrs = {"blank": x.size - 1, "norm_by_times": bool(norm_by_times)}
    return build.finish(x.size, attrs, level=0, width=1)


@atomic
def warp_ctc(
    input: Layer,
    label: Layer,
    size: int | None = None,
    name: str | None = None,
    blank: int = 0,
    norm_by_times: bool = False,
    layer_attr: LayerAttr = None,
) -> Layer:
    """`ctc` of the softmax of `input`, which must be Linear. No label may be the class `blank`."""
    build = Builder("warp_ctc", name, "warp_ctc_layer")
    x = _read(build, input, label, size)
    if x._record.get("act", "linear") != "linear":
        raise build.error(
            f"{x._title()} must be Linear, since this layer applies the softmax; layer.ctc takes "
            "probabilities"
        )
    build.extra(layer_attr)
    attrs = {
        "blank": build.whole("blank", blank, 0, x.size - 1),
        "norm_by_times": bool(norm_by_times),
    }
    return build.finish(x.size, attrs, level=0, width=1)
