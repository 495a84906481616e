"""Layers that move, cut or reduce axes. Most cannot move the rows, which are axis 0."""

from collections.abc import Callable, Sequence

from sampan.legacy.fluid._coverage import require_defaults
from sampan.legacy.fluid._helper import LayerHelper, integers
from sampan.legacy.fluid.framework import Variable

__all__ = [
    "expand",
    "mean",
    "reduce_max",
    "reduce_mean",
    "reduce_sum",
    "reshape",
    "slice",
    "split",
    "squeeze",
    "stack",
    "transpose",
    "unsqueeze",
]


def _with_shape(
    kind: str, x: Variable, name: str | None, act: str | None = None, **attrs: Sequence[int]
) -> Variable:
    sizes = {key: integers(kind.rstrip("2"), values) for key, values in attrs.items()}
    helper = LayerHelper(kind.replace("transpose2", "transpose"), name)
    return helper.activate(helper.ops(kind, {"X": x}, "Out XShape", **sizes)[0], act)


def reshape(
    x: Variable,
    shape: Sequence[int],
    actual_shape: Variable | None = None,
    act: str | None = None,
    inplace: bool = False,
    name: str | None = None,
) -> Variable:
    """Give the elements another shape, in which 0 copies an axis and -1 takes what is left."""
    require_defaults("reshape", actual_shape=actual_shape is not None)
    return _with_shape("reshape2", x, name, act, shape=shape)


def transpose(x: Variable, perm: Sequence[int], name: str | None = None) -> Variable:
    """Permute the axes."""
    return _with_shape("transpose2", x, name, axis=perm)


def squeeze(input: Variable, axes: Sequence[int], name: str | None = None) -> Variable:
    """Remove these axes of extent 1, or all such if none is listed."""
    return _with_shape("squeeze2", input, name, axes=axes)


def unsqueeze(input: Variable, axes: Sequence[int], name: str | None = None) -> Variable:
    """Insert axes of extent 1."""
    return _with_shape("unsqueeze2", input, name, axes=axes)


def stack(x: Sequence[Variable], axis: int = 0) -> Variable:
    """Join tensors along a new axis."""
    return LayerHelper("stack").op("stack", {"X": x}, axis=axis)


def slice(
    input: Variable, axes: Sequence[int], starts: Sequence[int], ends: Sequence[int]
) -> Variable:
    """Cut each of these axes as Python cuts a list."""
    given = {"axes": axes, "starts": starts, "ends": ends}
    # Files hold them in 32 bits.
    attrs = {
        key: [max(1 - 2**31, min(n, 2**31 - 1)) for n in integers("slice", x)]
        for key, x in given.items()
    }
    return LayerHelper("slice").op("slice", {"Input": input}, **attrs)


def split(
    input: Variable, num_or_sections: int | Sequence[int], dim: int = -1, name: str | None = None
) -> list[Variable]:
    """Cut an axis into so many equal parts, or into parts of these sizes."""
    helper, sizes = LayerHelper("split", name), integers("split", num_or_sections)
    num, sections = (0, sizes) if isinstance(num_or_sections, list | tuple) else (sizes[0], [])
    parts = [helper.result() for _ in range(num or len(sections))]
    axis = dim + len(helper.variable(input).shape) if dim < 0 else dim
    helper.block.append_op(
        "split", {"X": input}, {"Out": parts}, {"num": num, "sections": sections, "axis": axis}
    )
    return parts


def expand(x: Variable, expand_times: Sequence[int], name: str | None = None) -> Variable:
    """Tile each axis so many times."""
    return LayerHelper("expand", name).op(
        "expand", {"X": x}, expand_times=integers("expand", expand_times)
    )


def mean(x: Variable, name: str | None = None) -> Variable:
    """Return the mean of all elements."""
    return LayerHelper("mean", name).op("mean", {"X": x})


def _reduction(kind: str) -> Callable[..., Variable]:
    def function(
        input: Variable,
        dim: int | Sequence[int] | None = None,
        keep_dim: bool = False,
        name: str | None = None,
    ) -> Variable:
        axes = [] if dim is None else integers(kind, dim)
        attrs = {"dim": axes or [0], "keep_dim": bool(keep_dim), "reduce_all": not axes}
        return LayerHelper(kind, name).op(kind, {"X": input}, **attrs)

    function.__name__ = function.__qualname__ = kind
    function.__doc__ = "Reduce these axes, by default all."
    return function


reduce_max = _reduction("reduce_max")
reduce_mean = _reduction("reduce_mean")
reduce_sum = _reduction("reduce_sum")
