"""What the flags `show_layer_stat`, `log_clipping` and `log_error_clipping` report."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from sampan import _core
from sampan._runtime import flags

_Record = dict[str, Any]

_WITHOUT_OUTPUT = ("recurrent_group", "beam_search", "printer")


def _computed(description: _Record) -> list[_Record]:
    """Return the layers outside groups that a trainer runs."""
    needed = {*description["outputs"], *(description.get("extra_outputs") or ())}
    for layer in reversed(description["layers"]):
        if layer["name"] in needed:
            needed.update(layer.get("inputs") or ())
    return [layer for layer in description["layers"] if layer["name"] in needed]


def _clipped(layers: Iterable[_Record]) -> Iterator[_Record]:
    for layer in layers:
        if layer.get("error_clipping"):
            yield layer
        if layer["type"] == "recurrent_group":
            yield from _clipped(layer["step"])


def with_clipping_printers(description: _Record) -> _Record:
    """Add, if `log_error_clipping` is on, evaluators that report gradients above their limits."""
    if not flags.get("log_error_clipping"):
        return description
    printers = [
        {
            "name": "log_error_clipping",
            "type": "gradient_printer",
            "inputs": [layer["name"]],
            "roles": ["input"],
            "attrs": {"above": layer["error_clipping"]},
        }
        for layer in _clipped(_computed(description))
    ]
    return {**description, "evaluators": [*(description.get("evaluators") or ()), *printers]}


class Diagnostics:
    """The reports on a trainer's steps that the flags ask for when it is made.

    Attributes:
        layers: The outputs that a step must keep for `layer_lines`.
    """

    def __init__(self, description: _Record, settings: Mapping[str, Any]) -> None:
        self.layers: list[str] = []
        self._limits: dict[str, float] = {}
        if flags.get("show_layer_stat"):
            layers = _computed(description)
            self.layers = [one["name"] for one in layers if one["type"] not in _WITHOUT_OUTPUT]
        if flags.get("log_clipping"):
            key = "gradient_clipping_threshold"
            for record in description["parameters"]:
                limit = record.get(key, settings.get(key, 0))
                if limit > 0:
                    self._limits[record["name"]] = limit

    def layer_lines(self, step: _core.TrainingStep) -> list[str]:
        """Describe the values of each layer after a forward pass."""
        if not self.layers:
            return []
        results = dict(zip(step.output_names(), step.outputs(), strict=True))
        lines = []
        for name in self.layers:
            value = results[name].value
            if value is not None and not value.holds_ids and (reals := value.view()).size:
                moments = f"mean={reals.mean(dtype=float):g} std={reals.std(dtype=float):g}"
                lines.append(f"layer {name}: {moments} min={reals.min():g} max={reals.max():g}")
        return lines

    def clipping_lines(self, step: _core.TrainingStep) -> list[str]:
        """Name the parameters whose gradients the update will clip."""
        lines = []
        for name, gradient in step.gradients().items() if self._limits else ():
            if name in self._limits:
                sizes = np.abs(gradient.view())
                if (largest := sizes.max(initial=0)) > self._limits[name]:
                    lines.append(
                        f"parameter {name} needs clipping to {self._limits[name]:g}: "
                        f"max_grad={largest:g} avg_abs_grad={sizes.mean(dtype=float):g}"
                    )
        return lines
