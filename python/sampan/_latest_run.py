"""The object behind an event's `gm`."""

from collections.abc import Iterable

from sampan import _core
from sampan._engine import Fields, Network
from sampan._errors import ModelError, warn_once


class LatestRun:
    """The layer outputs of a trainer's latest forward pass."""

    def __init__(self, network: Network, trainer: _core.Trainer) -> None:
        self._network = network
        self._trainer = trainer
        self._step: _core.Step | None = None
        self._weights_moved = False
        # Layers that were asked for once. Later runs keep their outputs.
        self._wanted: list[str] = []

    def __repr__(self) -> str:
        return "<The latest batch: see getLayerOutputs(names)>"

    def getLayerOutputs(self, layerNames: str | Iterable[str]) -> dict[str, Fields]:  # noqa: N802, N803
        """Return `{name: {'value': ..., 'id': ..., 'prob': ...}}`, with None for absent fields."""
        names = [layerNames] if isinstance(layerNames, str) else list(layerNames)
        results = self._results(names)
        return {name: self._network.fields(name, results[name]) for name in names}

    def _results(self, names: list[str]) -> dict[str, _core.LayerResult]:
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
            results.update(zip(missing, self._trainer.replay(step, missing), strict=True))
            self._wanted += [name for name in missing if name not in self._wanted]
            if self._weights_moved:
                warn_once(
                    f"getLayerOutputs: this output of {', '.join(missing)} was computed again "
                    "after the update, with the new weights. From now on it is kept from the "
                    "forward pass, as those of extra_layers always are"
                )
        return results
