"""The layers of a single-shot detector. A box is (left, top, right, bottom), from 0 to 1."""

from collections.abc import Sequence
from typing import Any

from sampan._graph.builder import Builder, Layers
from sampan._graph.layer import Layer
from sampan._graph.names import atomic
from sampan.layer._geometry import known_image_of


def _positives(build: Builder, argument: str, value: object) -> list[float]:
    items = value if isinstance(value, list | tuple) else [value]
    numbers = [build.real(argument, item) for item in items]
    if any(number <= 0 for number in numbers):
        raise build.error(f"{argument} is {numbers}, but its entries must be above 0")
    return numbers


@atomic
def priorbox(
    input: Layer,
    image: Layer,
    aspect_ratio: Sequence[float],
    variance: Sequence[float],
    min_size: Sequence[float],
    max_size: Sequence[float] = (),
    name: str | None = None,
) -> Layer:
    """The default boxes around each pixel of `input`: one row for the whole batch.

    With m the one `min_size`, in pixels of `image`, they are a square of side m; one of side
    sqrt(m * max_size), if that is given; and for each aspect ratio r, a box of m * sqrt(r) by
    m / sqrt(r) and the same turned. Each is 8 numbers: its corners, then the four `variance`s.
    """
    build = Builder("priorbox", name, "priorbox")
    source = known_image_of(build, build.read("input", input))
    picture = build.read("image", image)
    if not picture.height:
        raise build.error(f"image is {picture._title()}, which has no height and width")
    ratios = _positives(build, "aspect_ratio", aspect_ratio)
    variances = _positives(build, "variance", variance)
    smallest = _positives(build, "min_size", min_size)
    largest = _positives(build, "max_size", () if max_size is None else max_size)
    if len(variances) != 4:
        raise build.error(f"variance has {len(variances)} entries, but must have 4")
    if len(smallest) != 1 or len(largest) > 1:
        raise build.error("give one min_size and at most one max_size; concat joins several layers")
    if any(abs(ratio - 1) < 1e-6 for ratio in ratios):
        raise build.error("leave 1 out of aspect_ratio; the square is always there")
    boxes = 1 + len(largest) + 2 * len(ratios)
    build.result.num_filters = 4 * boxes
    attrs = {
        **source.attrs(),
        "picture": [1, picture.height, picture.width],
        "aspect_ratio": ratios,
        "variance": variances,
        "min_size": smallest,
        "max_size": largest,
    }
    return build.finish(None, attrs, level=0)


def _read_predictions(
    build: Builder,
    input_loc: Layers,
    input_conf: Layers,
    priors: Layer,
    num_classes: int,
    background_id: int,
) -> dict[str, Any]:
    classes = build.whole("num_classes", num_classes, 2)
    attrs: dict[str, Any] = {
        "num_classes": classes,
        "background_id": build.whole("background_id", background_id, 0, classes - 1),
    }
    maps = {"loc": build.read_all("input_loc", input_loc)}
    maps["conf"] = build.read_all("input_conf", input_conf)
    priors = build.read("priorbox", priors)
    if priors.size % 8:
        raise build.error(f"priorbox must hold 8 numbers for each box, but is {priors._title()}")
    for (kind, layers), each in zip(maps.items(), (4, classes), strict=True):
        total = sum(x.size for x in layers)
        if total != priors.size // 8 * each:
            raise build.error(
                f"input_{kind} holds {total} numbers, but must hold {each} for each of the "
                f"{priors.size // 8} boxes of {priors._title()}"
            )
        attrs[f"{kind}_channels"] = [x.size // max(x.height * x.width, 1) for x in layers]
    return attrs


@atomic
def multibox_loss(
    input_loc: Layers,
    input_conf: Layers,
    priorbox: Layer,
    label: Layer,
    num_classes: int,
    overlap_threshold: float = 0.5,
    neg_pos_ratio: float = 3.0,
    neg_overlap: float = 0.5,
    background_id: int = 0,
    name: str | None = None,
) -> Layer:
    """The detector's cost: smooth L1 of the offsets plus cross-entropy, over the matches' number.

    Every row holds the cost of the whole batch, whose gradient counts once.

    Args:
        input_loc: Feature maps whose channels are 4 offsets for each of a pixel's default boxes.
        input_conf: Feature maps with `num_classes` logits for each.
        priorbox: The default boxes of all the maps, in their order.
        label: For each image, a sequence of (class, left, top, right, bottom, difficult).
        num_classes: With the background.
        overlap_threshold: Each true box is matched with its best default box, and with every other
            whose intersection over union reaches this.
        neg_pos_ratio: How many default boxes are trained as background for each match; rounded
            down. Those most confident of another class are taken.
        neg_overlap: Only boxes that overlap every true one less than this count as background.
        background_id: The background's class.
        name: The layer's name.
    """
    build = Builder("multibox_loss", name, "multibox_loss")
    attrs = _read_predictions(build, input_loc, input_conf, priorbox, num_classes, background_id)
    boxes = build.read("label", label)
    build.need_size("label", boxes, 6)
    build.need_level("label", boxes)
    attrs["overlap_threshold"] = build.real("overlap_threshold", overlap_threshold, 0, 1)
    attrs["neg_pos_ratio"] = build.real("neg_pos_ratio", neg_pos_ratio, 0)
    attrs["neg_overlap"] = build.real("neg_overlap", neg_overlap, 0, 1)
    return build.finish(1, attrs, level=0)


@atomic
def detection_output(
    input_loc: Layers,
    input_conf: Layers,
    priorbox: Layer,
    num_classes: int,
    nms_threshold: float = 0.45,
    nms_top_k: int = 400,
    keep_top_k: int = 200,
    confidence_threshold: float = 0.01,
    background_id: int = 0,
    name: str | None = None,
) -> Layer:
    """A row (image index, class, score, left, top, right, bottom) for each object found.

    The inputs are those of `multibox_loss`. For each image and class, the `nms_top_k` best boxes
    with scores above `confidence_threshold` are taken, less those that overlap a better one by more
    than `nms_threshold`. An image keeps its `keep_top_k` best, ordered by class and falling score.
    """
    build = Builder("detection_output", name, "detection_output")
    attrs = _read_predictions(build, input_loc, input_conf, priorbox, num_classes, background_id)
    attrs["nms_threshold"] = build.real("nms_threshold", nms_threshold, 0, 1)
    attrs["nms_top_k"] = build.whole("nms_top_k", nms_top_k)
    attrs["keep_top_k"] = build.whole("keep_top_k", keep_top_k)
    attrs["confidence_threshold"] = build.real("confidence_threshold", confidence_threshold)
    return build.finish(7 * attrs["keep_top_k"], attrs, level=0)
