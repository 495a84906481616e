"""A `Model` with no preprocessing: an input is an object from data layer to value."""

from typing import Any

from starlette.exceptions import HTTPException

from sampan import _core
from sampan._base.checks import show
from sampan._errors import DataError
from sampan._feed.columns import Input
from sampan._feed.ragged import Ragged
from sampan._model import Model, _renumbered
from sampan._server.limits import MOST_OUTPUT_NUMBERS, Limits
from sampan._server.messages import INTEGER, NUMBER, Schema, array, record
from sampan._server.predict import Predictor


class BareModel(Predictor):
    """An output is the output layer's value or, for a list of layers, an object of their values."""

    kind = "Model"

    def __init__(self, model: Model) -> None:
        network = model._network
        self._model, self._layers = model, model._default_feeder.inputs
        self._names: list[str] = network.description["outputs"]
        self._are_list = bool(network.description.get("outputs_are_list"))
        self._generates = len(self._names) == 1 and network.core.results_per_sample(self._names[0])
        self._mixes_samples = _mixes_samples(model)
        self.input = record(**{name: _schema(one) for name, one in self._layers.items()})
        self.input["additionalProperties"] = False
        self.output = array(record(ids=array(INTEGER), score=NUMBER)) if self._generates else {}

    def check(self, inputs: list[Any], limits: Limits) -> None:
        """Refuse an input without the right layers, too long a sequence and too large a result."""
        network, numbers = self._model._network, 0
        levels = network.description.get("levels") or {}
        for number, item in enumerate(inputs):
            if not isinstance(item, dict) or item.keys() != self._layers.keys():
                found = f"has {show(list(item))}" if isinstance(item, dict) else f"is {show(item)}"
                raise HTTPException(
                    400,
                    f"inputs[{number}] {found}, but must be an object with a value for each of the "
                    f"data layers {list(self._layers)}",
                )
            steps = max([1, *(_steps(item[name], one.level) for name, one in self._layers.items())])
            if steps > limits.steps:
                raise HTTPException(
                    413,
                    f"inputs[{number}] has a sequence of {steps:,} steps, but the limit is "
                    f"{limits.steps:,} (--max-steps)",
                )
            numbers += sum(
                (network.layers[name].get("size") or 1) * (steps if levels.get(name) else 1)
                for name in self._names
            )
        if numbers > MOST_OUTPUT_NUMBERS and not self._generates:
            raise HTTPException(
                413,
                f"the outputs would have {numbers:,} numbers, but the limit is "
                f"{MOST_OUTPUT_NUMBERS:,}; send fewer or shorter inputs",
            )

    def outputs(self, inputs: list[Any], top: int | None) -> list[Any]:
        """Return nested lists of numbers, or the hypotheses of a beam search."""
        if not self._mixes_samples:
            return self._together(inputs)
        outputs = []
        for number, item in enumerate(inputs):
            try:
                outputs += self._together([item])
            except DataError as error:
                raise DataError(_renumbered(str(error), number)) from None
        return outputs

    def _together(self, inputs: list[Any]) -> list[Any]:
        columns = {name: [item[name] for item in inputs] for name in self._layers}
        if self._generates:
            found = self._model.generate(columns)
            return [[{"ids": ids, "score": score} for ids, score in beam] for beam in found]
        results = self._model.predict(columns)
        results = results if self._are_list else [results]
        values = [self._values(*pair) for pair in zip(self._names, results, strict=True)]
        if not self._are_list:
            return values[0]
        return [dict(zip(self._names, row, strict=True)) for row in zip(*values, strict=True)]

    def _values(self, name: str, result: Any) -> list[Any]:
        rows: list[Any] = result.to_lists() if isinstance(result, Ragged) else result.tolist()
        detects = self._model._network.layers[name]["type"] == "detection_output"
        if detects or (self._mixes_samples and len(rows) != 1):  # they are all one input's
            return [rows]
        return rows


def _steps(value: Any, level: int) -> int:
    if not level or not isinstance(value, list):
        return 1
    return len(value) if level == 1 else sum(max(_steps(part, 1), 1) for part in value)


def _mixes_samples(model: Model) -> bool:
    """Tell whether an op looks across samples, so that one input would change another's output."""
    kinds = {"dense": 0, "index": 1, "sparse_binary": 2, "sparse_float": 2}
    types = {
        name: (kinds[one.kind], one.level, 1 if one.kind == "index" else one.dim)
        for name, one in model._default_feeder.inputs.items()
    }
    outputs = list(dict.fromkeys(model._network.description["outputs"]))
    nodes = _core.lower(model._network.core, outputs, types)[0]
    return any(across and op != "beam_search" for op, _, _, _, across, *_ in nodes)


def _schema(layer: Input) -> Schema:
    index, below = {**INTEGER, "minimum": 0, "maximum": layer.dim - 1}, f"below {layer.dim}"
    pairs = array(array(NUMBER, minItems=2, maxItems=2))
    element: dict[str, tuple[Schema, str]] = {
        "index": (index, f"an id {below}"),
        "dense": ({"type": "array"}, f"a list of {layer.dim} numbers"),  # or an image's rows
        "sparse_binary": (array(index), f"a list of indices {below}"),
        "sparse_float": (pairs, f"a list of [index, value] with indices {below}"),
    }
    schema, text = element[layer.kind]
    for _ in range(layer.level):
        schema = array(schema)
    steps = ("", "a list of steps, each ", "a list of lists of steps, each ")[layer.level]
    return {**schema, "description": steps + text}
