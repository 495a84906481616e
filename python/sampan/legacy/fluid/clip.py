"""Limiting gradients, which comes before weight decay."""

from collections.abc import Iterable, Sequence

from sampan._errors import ArgumentValueError, ModelTypeError
from sampan.legacy.fluid._coverage import missing_names
from sampan.legacy.fluid._helper import LayerHelper
from sampan.legacy.fluid.framework import Parameter, Program, Variable, default_main_program

__all__ = ["GradientClipByGlobalNorm", "GradientClipByValue", "set_gradient_clip"]


class GradientClipByValue:
    """Limits each element to the range from `min`, by default -max, to `max`."""

    def __init__(self, max: float, min: float | None = None) -> None:
        self.max, self.min = float(max), float(-max if min is None else min)
        if self.min > self.max:
            raise ArgumentValueError(f"GradientClipByValue: min is {self.min}, above max, {max}")

    def __call__(self, gradients: Sequence[Variable]) -> list[Variable]:
        """Return the clipped gradients."""
        helper = LayerHelper("gradient_clip")
        return [helper.op("clip", {"X": x}, min=self.min, max=self.max) for x in gradients]


class GradientClipByGlobalNorm:
    """Scales the gradients of a group so that their joint norm is at most `clip_norm`."""

    def __init__(self, clip_norm: float, group_name: str = "default_group") -> None:
        if not clip_norm > 0:
            raise ArgumentValueError(
                f"GradientClipByGlobalNorm: clip_norm is {clip_norm}, not above 0"
            )
        self.clip_norm, self.group_name = float(clip_norm), group_name

    def __call__(self, gradients: Sequence[Variable]) -> list[Variable]:
        """Return the clipped gradients."""
        op = LayerHelper("gradient_clip").op
        squares = [
            op("reduce_sum", {"X": op("square", {"X": x})}, reduce_all=True) for x in gradients
        ]
        norm = op("sqrt", {"X": op("sum", {"X": squares})})
        limit = op("fill_constant", {}, shape=[1], value=self.clip_norm)
        factor = op(
            "elementwise_div", {"X": limit, "Y": op("elementwise_max", {"X": norm, "Y": limit})}
        )
        return [op("elementwise_mul", {"X": x, "Y": factor}) for x in gradients]


Clip = GradientClipByValue | GradientClipByGlobalNorm


def set_gradient_clip(
    clip: Clip, param_list: Iterable[Parameter | str] | None = None, program: Program | None = None
) -> None:
    """Clip the gradients of these parameters, by default of all that were made so far."""
    if not isinstance(clip, Clip):
        raise ModelTypeError(f"set_gradient_clip takes a GradientClipBy object, not {clip!r:.80}")
    block = (program or default_main_program()).global_block()
    for item in block.all_parameters() if param_list is None else param_list:
        parameter = block.var(item) if isinstance(item, str) else item
        if not isinstance(parameter, Parameter):
            raise ModelTypeError(f"set_gradient_clip: {parameter!r:.80} is no parameter")
        parameter.gradient_clip_attr = clip


def clipped(
    pairs: Sequence[tuple[Parameter, Variable]], default: Clip | None
) -> dict[str, Variable]:
    """Return each parameter's gradient after its clipping, or after the optimizer's."""
    results = {parameter.name: gradient for parameter, gradient in pairs}
    groups: dict[object, tuple[Clip, list[str]]] = {}
    for parameter, _ in pairs:
        if clip := default or parameter.gradient_clip_attr:
            key = (
                (clip.group_name, clip.clip_norm)
                if isinstance(clip, GradientClipByGlobalNorm)
                else clip
            )
            groups.setdefault(key, (clip, []))[1].append(parameter.name)
    for clip, names in groups.values():
        results |= zip(names, clip([results[name] for name in names]), strict=True)
    return results


__getattr__ = missing_names(__name__)
