"""Layers that add or join their inputs."""

from collections.abc import Callable, Sequence

from sampan import activation
from sampan._base.checks import Checks
from sampan._errors import ModelTypeError
from sampan._graph.builder import (
    DROPOUT_AND_CLIPPING,
    Act,
    BiasAttr,
    Builder,
    LayerAttr,
    Layers,
    ParamAttr,
)
from sampan._graph.call import choose_name
from sampan._graph.layer import Layer, Operand
from sampan._graph.names import atomic
from sampan.attr import ParameterAttribute
from sampan.layer._dense import fc
from sampan.layer._ops import apply
from sampan.layer._terms import Term, dotmul_operator


class Mixed(Layer):
    """The result of `mixed`. Made without `input`, it takes terms by `+=` in a `with` block."""

    _terms: list[Term]
    _complete: Callable[[list[Term]], Layer] | None = None

    def _open(self, complete: Callable[[list[Term]], Layer]) -> None:
        self._terms, self._complete = [], complete

    def __enter__(self) -> "Mixed":
        self._need_open("open it in a `with` block")
        return self

    def __iadd__(self, other: "Term | Operand") -> "Mixed":
        if self._complete is None and not isinstance(other, Term):
            return self + other  # type: ignore[return-value]
        self._need_open("add a term")
        self._terms.append(_term(Checks(f"mixed layer '{self.full_name}'"), other))
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        complete, self._complete = self._complete, None
        if kind is None and complete is not None:
            complete(self._terms)

    def _need_open(self, action: str) -> None:
        if self._complete is None:
            raise Checks(self._title()).error(
                f"it is too late to {action}; give all terms as input=, or add them all inside "
                "`with layer.mixed(...) as m:`"
            )


def _term(checks: Checks, value: object) -> Term:
    if not isinstance(value, Term):
        cure = ", such as full_matrix_projection(layer) or identity_projection(layer)"
        raise checks.wrong_type("a term", value, "a projection or an operator" + cure)
    return value


def _common_size(build: Builder, size: int, terms: Sequence[Term]) -> int:
    origin = "the layer"
    for term in terms:
        if not size and term.size:
            size, origin = term.size, repr(term)
        if term.size and term.size != size:
            raise build.error(
                f"{origin} has size {size}, but {term!r} has size {term.size}; terms are added, "
                "so their sizes must be equal (layer.concat joins unequal ones)"
            )
    size = size or next((term.natural_size for term in terms if term.natural_size), 0)
    if not size:
        raise build.error("its size is unknown; give size= to the layer or to a projection")
    return size


def _starts_with_convolution(terms: Sequence[Term]) -> bool:
    return terms[0].kind == "conv_projection"


def _joined_channels(build: Builder, terms: Sequence[Term]) -> int:
    channels = [term.attrs["num_filters"] for term in terms if term.kind == "conv_projection"]
    if len(channels) < len(terms) or any(
        term.size * channels[0] != terms[0].size * count
        for term, count in zip(terms, channels, strict=True)
    ):
        raise build.error(
            "its bias is one number for each channel, so all its terms must be conv_projections "
            "with equally many pixels"
        )
    return int(sum(channels))


@atomic
def mixed(
    size: int = 0,
    input: Term | Sequence[Term] | None = None,
    name: str | None = None,
    act: Act = None,
    bias_attr: BiasAttr = False,
    layer_attr: LayerAttr = None,
) -> Mixed:
    """act(the sum of projections and operators + bias); by default Linear and without a bias.

    Size 0 takes the size from the terms. The weight of term i, if it has one, is `w<i>`. Instead
    of giving `input`, terms may be added in a block:

        with layer.mixed(size=128) as m:
            m += layer.full_matrix_projection(x)
            m += layer.table_projection(ids)
    """
    build = Builder("mixed", name, "mixed", Mixed)
    result = build.result
    assert isinstance(result, Mixed)
    result.size = 0 if size is None else build.whole("size", size, 0)
    build.activate(act)
    build.extra(layer_attr, DROPOUT_AND_CLIPPING)

    def complete(terms: list[Term]) -> Layer:
        if not terms:
            raise build.error("it has no terms; add one with `+=` inside the `with` block")
        width = _common_size(build, result.size, terms)
        build.record["terms"] = [term.join(build, width) for term in terms]
        if _starts_with_convolution(terms):
            channels = terms[0].attrs["num_filters"]
            build.bias((1, channels), bias_attr, default=False)
            return build.finish(None, {"bias_channels": channels})
        build.bias((1, width), bias_attr, default=False)
        return build.finish(None)

    if input is None:
        result._open(complete)
    else:
        complete([_term(build, item) for item in build.items("input", input)])
    return result


def _keep_image(build: Builder) -> None:
    for layer in build.inputs:
        build.result.num_filters = layer.num_filters or build.result.num_filters
        if not build.result.height:
            build.pass_on_image(layer)


@atomic
def addto(
    input: Layers,
    act: Act = None,
    name: str | None = None,
    bias_attr: BiasAttr = None,
    layer_attr: LayerAttr = None,
) -> Layer:
    """act(x0 + x1 + ... + bias) of layers of one size; by default Linear and without a bias."""
    build = Builder("addto", name, "addto")
    inputs = build.read_all("input", input)
    build.need_equal_sizes(inputs, "layer.concat joins layers of different sizes")
    build.bias((1, inputs[0].size), bias_attr, default=False)
    build.activate(act)
    build.extra(layer_attr, DROPOUT_AND_CLIPPING)
    _keep_image(build)
    return build.finish(None)


@atomic
def dropout(
    input: Layer, dropout_rate: float, name: str | None = None, *, upscale: bool = False
) -> Layer:
    """In training, set each element to zero with probability `dropout_rate`.

    As in classic PaddlePaddle, testing and inference multiply by 1 - dropout_rate. With `upscale`,
    training divides by it instead, as today's models expect.
    """
    checks = Checks("layer.dropout")
    if checks.flag("upscale", upscale):
        return apply("dropout", input, name=name, rate=checks.real("dropout_rate", dropout_rate))
    build = Builder("dropout", name, "dropout")
    build.read("input", input)
    build.record["drop_rate"] = build.real("dropout_rate", dropout_rate, 0, 1)
    build.activate(None)
    _keep_image(build)
    return build.finish(None)


@atomic
def concat(
    input: Layer | Term | Sequence[Layer] | Sequence[Term],
    act: Act = None,
    name: str | None = None,
    layer_attr: LayerAttr = None,
    bias_attr: BiasAttr = None,
) -> Layer:
    """act(the inputs side by side), row by row; Linear by default. The sizes add up.

    The inputs are all layers, or all projections with sizes of their own. Only the latter may have
    a bias, given as an `attr.Param`.
    """
    build = Builder("concat", name, "concat")
    items = build.items("input", input)
    terms = [item for item in items if isinstance(item, Term)]
    build.activate(act)
    build.extra(layer_attr, DROPOUT_AND_CLIPPING)
    if not terms:
        inputs = build.read_all("input", items)
        if bias_attr:
            raise build.error("only a concat of projections has a bias; see identity_projection")
        if len({(x.depth, x.height, x.width) for x in inputs}) == 1:
            build.pass_on_image(inputs[0])
        return build.finish(None)
    if len(terms) < len(items):
        raise build.error(
            "the inputs must be all layers or all projections; wrap each layer in "
            "identity_projection(x, offset=0)",
            ModelTypeError,
        )
    sizes = [term.size or term.natural_size for term in terms]
    if 0 in sizes:
        raise build.error(f"the size of {terms[sizes.index(0)]!r} is unknown; give it size=")
    build.record["terms"] = [term.join(build, n) for term, n in zip(terms, sizes, strict=True)]
    per_channel = _starts_with_convolution(terms) and isinstance(bias_attr, ParameterAttribute)
    channels = _joined_channels(build, terms) if per_channel else None
    build.bias_on_request((1, channels or sum(sizes)), bias_attr)
    return build.finish(None, {"bias_channels": channels})


@atomic
def gated_unit(
    input: Layer,
    size: int,
    act: Act = None,
    name: str | None = None,
    gate_attr: LayerAttr = None,
    gate_param_attr: ParamAttr = None,
    gate_bias_attr: BiasAttr = True,
    inproj_attr: LayerAttr = None,
    inproj_param_attr: ParamAttr = None,
    inproj_bias_attr: BiasAttr = True,
    layer_attr: LayerAttr = None,
) -> Layer:
    """A gated linear unit: act(x @ w + b) * sigmoid(x @ v + c); Linear by default.

    The two `fc` layers are `<name>_input_proj` and `<name>_gate`, and take the `inproj_*` and
    `gate_*` arguments. The result is `<name>_gated_act`.
    """
    name = choose_name("gated_unit", name, "gated_unit_layer")
    projected = fc(
        input,
        size,
        act or activation.Linear(),
        f"{name}_input_proj",
        inproj_param_attr,
        inproj_bias_attr,
        inproj_attr,
    )
    gate = fc(
        input,
        size,
        activation.Sigmoid(),
        f"{name}_gate",
        gate_param_attr,
        gate_bias_attr,
        gate_attr,
    )
    return mixed(
        input=dotmul_operator(projected, gate), name=f"{name}_gated_act", layer_attr=layer_attr
    )
