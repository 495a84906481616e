"""Running a trained network."""

from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from sampan import _core
from sampan._base.checks import check_type, wrong_type
from sampan._errors import ArgumentValueError, ModelError
from sampan._feed.feeder import Feeder, Feeding, Samples
from sampan._graph.display import route
from sampan._runtime import flags
from sampan._runtime.network import Fields, Network, Rows, raw_parts, show
from sampan.layer import Layer
from sampan.parameters import Parameters
from sampan.topology import Topology

__all__ = ["Inference", "infer"]

_FIELDS = ("value", "id", "prob")


def infer(
    output_layer: Layer | Sequence[Layer],
    parameters: Parameters,
    input: Samples,
    feeding: Feeding = None,
    field: str | Sequence[str] = "value",
) -> Any:
    """Run one batch, as `Inference.infer` does. For many, make an `Inference` once."""
    inference = Inference(output_layer=output_layer, parameters=parameters)
    return inference.infer(input, field=field, feeding=feeding)


class Inference:
    """A network in test mode, with the values that its parameters had when it was made.

    Many threads may use one at the same time.

    Args:
        parameters: Must hold every parameter that the outputs need.
        output_layer: A layer or a list. It may also come first, before `parameters`.
        fileobj: Instead of `output_layer`, a file written by `Topology.serialize_for_inference`.
    """

    def __init__(
        self, parameters: Any, output_layer: Any = None, fileobj: IO[Any] | None = None
    ) -> None:
        if isinstance(output_layer, Parameters) and not isinstance(parameters, Parameters):
            parameters, output_layer = output_layer, parameters
        check_type("Inference", "parameters", parameters, Parameters)
        if output_layer is not None:
            topology = Topology(output_layer)
        elif fileobj is not None:
            if not hasattr(fileobj, "read"):
                raise wrong_type("Inference", "fileobj", fileobj, "a file object")
            topology = Topology._load(getattr(fileobj, "buffer", fileobj).read())
        else:
            raise ArgumentValueError("Inference needs either output_layer or fileobj")
        network = Network(topology._description())
        self._start(network, parameters._snapshot_for(network))

    def __repr__(self) -> str:
        return f"<Inference {route(self._network.description)}>"

    @classmethod
    def _over(cls, network: Network, values: _core.ParameterSet) -> "Inference":
        inference = cls.__new__(cls)
        inference._start(network, values)
        return inference

    def _start(self, network: Network, values: _core.ParameterSet) -> None:
        self._network, self._values = network, values
        self._outputs: list[str] = network.description["outputs"]

    def infer(
        self,
        input: Samples,
        field: str | Sequence[str] = "value",
        flatten_result: bool = True,
        feeding: Feeding = None,
    ) -> Any:
        """Run a list of samples, or a dict of whole columns, as one batch.

        Args:
            input: The batch. If it is empty, the result is `[]`.
            field: 'value' gives [rows, size] reals, with the steps of sequences end to end; 'id'
                gives ids and 'prob' their scores. A list of several fields gives a list of results.
            flatten_result: Whether the arrays of several output layers are joined along their
                first axis, or returned as a list.
            feeding: As in `SGD.train`.
        """
        fields = _field_list(field)
        by_layer = list(self.iter_infer_field(fields, input=input, feeding=feeding))
        if not by_layer:
            return []
        by_field = [list(arrays) for arrays in zip(*by_layer, strict=True)]
        results = [self._join(arrays) for arrays in by_field] if flatten_result else by_field
        return results[0] if len(results) == 1 else results

    def iter_infer(self, input: Samples, feeding: Feeding = None) -> Iterator[list[Fields]]:
        """Yield one list, with a dict of 'value', 'id' and 'prob' for each output layer."""
        if results := self._forward(input, feeding):
            yield list(map(self._network.fields, self._outputs, results))

    def iter_infer_field(
        self, field: str | Sequence[str], **kwargs: Any
    ) -> Iterator[list[NDArray[Any]]]:
        """Yield the list of the given fields for each output layer; keywords go to `iter_infer`."""
        fields = _field_list(field)
        for layers in self.iter_infer(**kwargs):
            for name, found in zip(self._outputs, layers, strict=True):
                present = {key: array for key, array in found.items() if array is not None}
                for key in fields:
                    if key not in present:
                        raise ModelError(
                            f"layer {name!r} has no field {key!r}; it has {list(present)}"
                        )
                yield [present[key] for key in fields]

    def _run(self, input: Samples, feeding: Feeding = None) -> list[dict[str, Rows]]:
        """Return each output layer's fields with their offsets, as the engine holds them."""
        return [raw_parts(result) for result in self._forward(input, feeding)]

    def _forward(self, input: Samples, feeding: Feeding) -> list[_core.LayerResult]:
        batch = Feeder(self._network, feeding).convert(input)
        return [] if batch is None else self._forward_batch(batch)

    def _forward_batch(self, batch: _core.Batch) -> list[_core.LayerResult]:
        results, messages = self._network.core.infer(
            self._outputs + self._network.printers,
            batch,
            self._values,
            flags.seed(),
            flags.next_inference(),
        )
        show(messages)
        return results[: len(self._outputs)]

    def _join(self, arrays: list[NDArray[Any]]) -> NDArray[Any]:
        if len({array.shape[1:] for array in arrays}) > 1:
            shapes = ", ".join(
                f"{name!r} gives {array.shape}"
                for name, array in zip(self._outputs, arrays, strict=True)
            )
            raise ModelError(
                f"outputs of different widths cannot be joined into one array: {shapes}. Use "
                "Model.predict or Inference.infer(flatten_result=False) to get an array for each"
            )
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _field_list(field: str | Sequence[str]) -> list[str]:
    fields = list(field) if isinstance(field, list | tuple) else [field]
    if not fields or any(key not in _FIELDS for key in fields):
        raise ArgumentValueError(
            f"field is {field!r}, but must be one of {', '.join(_FIELDS)}, or a list of them"
        )
    return [str(key) for key in fields]
