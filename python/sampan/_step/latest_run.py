"""The object behind an event's `gm`."""

import math
from collections.abc import Iterable

from sampan import _core
from sampan._errors import ModelError
from sampan._runtime.network import Fields
from sampan._step.strategy import TrainingState

# Keeping the weights of a forward pass makes the update copy them. These are the most trained
# numbers for which that is done.
_KEPT_ALWAYS = 1 << 16
_KEPT_AT_FIRST = 1 << 26  # at a trainer's first update
_TABLES_KEPT_AT_FIRST = 1 << 22  # a large sparse table is to be held only once


class LatestRun:
    """The layer outputs of a trainer's latest forward pass."""

    def __init__(self, state: TrainingState, wanted: Iterable[str]) -> None:
        self._network, self._trainer, self._values = state.network, state.core, state.values
        self._step: _core.TrainingStep | None = None
        self._weights: _core.ParameterSet | None = None  # of that step, while they are to be had
        trained = [
            one for one in self._network.description["parameters"] if not one.get("is_static")
        ]
        self._size = sum(math.prod(record["dims"]) for record in trained)
        self._tables = [record["name"] for record in trained if record.get("sparse_update")]
        self._limit = _TABLES_KEPT_AT_FIRST if self._tables else _KEPT_AT_FIRST
        # Layers that were asked for once. Later runs keep their outputs.
        self.wanted = list(wanted)

    def __repr__(self) -> str:
        return "<The latest batch: see getLayerOutputs(names)>"

    def getLayerOutputs(self, layerNames: str | Iterable[str]) -> dict[str, Fields]:  # noqa: N802, N803
        """Return `{name: {'value': ..., 'id': ..., 'prob': ...}}`, with None for absent fields."""
        names = [layerNames] if isinstance(layerNames, str) else list(layerNames)
        results = self.results(names)
        return {name: self._network.fields(name, results[name]) for name in names}

    def results(self, names: list[str]) -> dict[str, _core.LayerResult]:
        """Return the engine's results of these layers, and perhaps of others."""
        for name in names:
            if name not in self._network.layers:
                raise ModelError(
                    f"getLayerOutputs: there is no layer {name!r}; the trainer's layers are "
                    + ", ".join(self._network.layers)
                )
        step = self._step
        if step is None:
            raise ModelError("getLayerOutputs: no batch has been run yet")
        results = dict(zip(step.output_names(), step.outputs(), strict=True))
        missing = [name for name in dict.fromkeys(names) if name not in results]
        if missing:
            self.wanted += [name for name in missing if name not in self.wanted]
            if self._weights is None:
                raise ModelError(
                    f"getLayerOutputs: the output of {', '.join(missing)} was not kept, and the "
                    "update has changed the weights since; name it in extra_layers, or ask for it "
                    "at EndForwardBackward"
                )
            outputs = self._trainer.replay(step, missing, self._weights)
            results.update(zip(missing, outputs, strict=True))
        return results

    def record(self, step: _core.TrainingStep | None) -> None:
        """Take a forward pass as the latest, or with None let go of the one before."""
        self._step, self._weights = step, None if step is None else self._values

    def weights_to_keep(self) -> _core.ParameterSet | None:
        """Before an update, return the present weights, unless they are too many to copy."""
        limit, self._limit = self._limit, _KEPT_ALWAYS
        if self._size > limit or any(_core.is_remote(self._values, name) for name in self._tables):
            return None
        return self._values.snapshot()

    def record_update(self, old_weights: _core.ParameterSet | None) -> None:
        """Note that the weights of the latest forward pass are now these, or are gone."""
        self._weights = old_weights
