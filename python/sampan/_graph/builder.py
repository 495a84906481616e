"""What every layer function does: read inputs, declare parameters, finish."""

import math
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any

from sampan import activation
from sampan._base.checks import LARGEST_WHOLE, is_boolean
from sampan._errors import ModelNotImplementedError, warn_once
from sampan._graph import names
from sampan._graph.call import Call, choose_name
from sampan._graph.layer import Holds, Layer, RowType
from sampan._graph.parameter import ZEROS, Normal, Parameter, declare
from sampan._graph.shapes import output_shape
from sampan.attr import ExtraLayerAttribute, ParameterAttribute

Act = activation.Base | None
ParamAttr = ParameterAttribute | None
ParamAttrs = ParameterAttribute | Sequence[ParameterAttribute | None] | None
BiasAttr = ParameterAttribute | bool | None
LayerAttr = ExtraLayerAttribute | None
Layers = Layer | Sequence[Layer]

# The settings of `layer_attr` that a kind of layer takes.
DROPOUT = ("drop_rate",)
DROPOUT_AND_CLIPPING = ("drop_rate", "error_clipping_threshold")

_ACTIVATIONS = sorted(
    {getattr(activation, name)().name for name in activation.__all__ if name != "Base"}
    | {activation.Gelu(approximate=True).name}
)


def _image_dims(x: Layer) -> tuple[int, ...]:
    extent = (x.depth, x.height, x.width) if x.depth > 1 else (x.height, x.width)
    channels, rest = divmod(x.size, math.prod(extent))
    return (x.size,) if rest else (channels, *extent)


class Builder(Call):
    """Builds one layer.

    Args:
        layer_type: The type in the description.
        name: The user's argument.
        stem: Of the automatic name; None if the name is required.
        node: The class of the result.
    """

    def __init__(
        self,
        layer_type: str,
        name: str | None,
        stem: str | None,
        node: Callable[..., Layer] = Layer,
    ) -> None:
        name = choose_name(f"{layer_type} layer", name, stem)
        super().__init__(layer_type)
        self.result = node(layer_type, name, self.where, self.step)
        self.subject = f"{layer_type} layer '{self.result.full_name}'"
        self.record: dict[str, Any] = {"type": layer_type, "where": self.where}
        self.weights: list[str | None] = []
        self._parameters: list[Parameter] = []
        self._device = names.namespace().default_device

    def weight(
        self,
        dims: Sequence[int],
        attr: object,
        *,
        omitted: Normal | None = None,
        smart: Normal | None = None,
    ) -> str:
        """Declare the next weight and return its name. See `declare` for the distributions."""
        if attr is not None and not isinstance(attr, ParameterAttribute):
            raise self.wrong_type("param_attr", attr, "an attr.Param")
        name = self._declare(f"w{len(self.weights)}", dims, attr, omitted, smart).name
        self.weights.append(name)
        return name

    def weight_per_input(self, shapes: Sequence[Sequence[int]], attrs: object) -> None:
        """Declare several weights, from one attribute for all or a list with one for each."""
        if isinstance(attrs, list | tuple):
            if len(attrs) != len(shapes):
                raise self.error(
                    f"param_attr has {len(attrs)} entries for {len(shapes)} inputs; give one for "
                    "each input, or a single attr.Param"
                )
        else:
            attrs = [attrs] * len(shapes)
        for dims, attr in zip(shapes, attrs, strict=True):
            self.weight(dims, attr)

    def bias(
        self, dims: Sequence[int], attr: object, *, default: bool, smart: Normal | None = None
    ) -> None:
        """Declare the bias if `attr` asks for one; `default` says whether None does."""
        if isinstance(attr, ParameterAttribute):
            self.record["bias"] = self._declare("wbias", dims, attr, None, smart).name
        elif attr is not None and not is_boolean(attr):
            raise self.wrong_type("bias_attr", attr, "True, False or an attr.Param")
        elif default if attr is None else attr:
            self.record["bias"] = self._declare("wbias", dims, None, ZEROS, None).name

    def bias_on_request(self, dims: Sequence[int], attr: object) -> None:
        """Declare a bias only for a `Param`: in classic programs True gives these layers none."""
        if attr is True:
            warn_once(
                f"bias_attr=True gives layer.{self.record['type']} no bias; for one that starts "
                "at zero, pass attr.Param(initial_std=0)"
            )
        else:
            self.bias(dims, attr, default=False)

    def activation_name(self, argument: str, act: object) -> str:
        """Return the description's name for an activation object."""
        if not isinstance(act, activation.Base):
            raise self.wrong_type(argument, act, "an activation, such as activation.Relu()")
        return self.choice(f"the name of {argument}", act.name or "linear", _ACTIVATIONS)

    def activate(self, act: Act, default: type[Any] = activation.Linear) -> None:
        """Set the activation that is applied last."""
        self.result.activation = default() if act is None else act
        self.record["act"] = self.activation_name("act", self.result.activation)

    def extra(self, layer_attr: object, allowed: Sequence[str] = ()) -> None:
        """Take dropout and error clipping from `layer_attr`."""
        if layer_attr is None:
            return
        if not isinstance(layer_attr, ExtraLayerAttribute):
            raise self.wrong_type("layer_attr", layer_attr, "an attr.Extra")
        self._device = layer_attr.attr.get("device", self._device)
        for setting, key in zip(DROPOUT_AND_CLIPPING, ("drop_rate", "error_clipping"), strict=True):
            if not layer_attr.attr.get(setting):
                continue
            if setting not in allowed:
                raise self.error(
                    f"this kind of layer takes no {setting}; follow it with "
                    "layer.addto(input=..., layer_attr=...)",
                    ModelNotImplementedError,
                )
            self.record[key] = layer_attr.attr[setting]

    def pass_on_image(self, source: Layer) -> None:
        """Give the result the depth, height and width of `source`."""
        result = self.result
        result.depth, result.height, result.width = source.depth, source.height, source.width

    def output_shape(self, attrs: dict[str, Any] | None = None) -> tuple[tuple[int, ...], bool]:
        """Ask the engine for the dims of the result, and whether it has rows."""
        return output_shape(self._entry(attrs), self.inputs)

    def finish(
        self,
        size: int | None,
        attrs: dict[str, Any] | None = None,
        *,
        level: Layer | int | EllipsisType | None = ...,
        holds: Holds = Holds.VALUES,
        like: Layer | None = None,
        width: int | None = None,
        needs: Sequence[Layer] | None = None,
    ) -> Layer:
        """Complete the layer.

        Args:
            size: None, unless the user or classic PaddlePaddle declares it: the engine knows it.
            attrs: The arguments for the description.
            level: A number, a layer's, or None if unknown; by default the first input's.
            holds: What its rows are.
            like: With a `size`, a layer whose rows it passes on.
            width: The true width of a row, where classic PaddlePaddle declares another `size`.
            needs: What every model with this layer has too; by default its inputs.
        """
        result, has_rows = self.result, True
        if size is None:
            dims, has_rows = self.output_shape(attrs)
        else:
            dims = (width or size,) if like is None else like._row.dims
        result.size = self.whole("its size", math.prod(dims) if size is None else size, 0)
        self._check_activation()
        if result.height and len(dims) == 1:
            dims = _image_dims(result)
        source = next(iter(self.inputs), None) if level is ... else level
        sources = self.inputs if like is None else [like]
        has_axes_of_ops = len(dims) != 1 and not all(x._row.is_classic for x in sources)
        row = RowType(
            dims,
            source._row.level if isinstance(source, Layer) else source,
            holds,
            has_rows,
            is_classic=has_rows and not (has_axes_of_ops or result.layer_type.startswith("op.")),
        )
        self.record["size"] = result.size
        needs = self.inputs if needs is None else needs
        result.parents = list(self.inputs or needs)
        result._finish(self._entry(attrs), row, list(needs), self._parameters)
        names.register(result)
        if self.step is not None:
            siblings = self.step.layers
            siblings.append(result)
            names.on_failure(siblings.pop)
        return result

    def _entry(self, attrs: dict[str, Any] | None) -> dict[str, Any]:
        if self._device == -1:
            attrs = {**(attrs or {}), "device": -1}
        return {
            "name": self.result,
            **self.record,
            "inputs": self.inputs,
            "roles": self.roles,
            "weights": self.weights,
            "attrs": {key: value for key, value in (attrs or {}).items() if value is not None},
        }

    def _check_activation(self) -> None:
        act = self.record.get("act")
        if act == "softmax" and self.record.get("drop_rate"):
            raise self.error("dropout would spoil a Softmax; put it on the layer before")
        if act == "sequence_softmax" and self.result.size != 1:
            raise self.error(
                f"SequenceSoftmax needs size 1, but the size is {self.result.size}; Softmax "
                "normalises each row"
            )

    def _declare(
        self,
        suffix: str,
        dims: Sequence[int],
        attr: ParamAttr,
        omitted: Normal | None,
        smart: Normal | None,
    ) -> Parameter:
        if not 0 < math.prod(dims) <= LARGEST_WHOLE:
            raise self.error(
                f"a parameter would have the shape {tuple(dims)}, but must hold from 1 to 2**53 "
                "numbers"
            )
        name, defaults = f"_{self.result.full_name}.{suffix}", names.namespace().parameter_defaults
        parameter = declare(name, dims, attr, defaults, omitted, smart)
        self._parameters.append(parameter)
        return parameter
