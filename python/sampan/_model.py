"""A trained network as one object, and as one file."""

import copy
import functools
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan import _core
from sampan._base.checks import Checks, check_type, integer
from sampan._base.files import Path, path_name
from sampan._errors import DataError, ModelError, warn_once
from sampan._feed import splitting
from sampan._feed.feeder import Feeder, Feeding, Samples
from sampan._feed.ragged import Ragged
from sampan._formats import model_file
from sampan._formats.parameter_config import ParameterConfig
from sampan._graph import display
from sampan._runtime.network import Network, Record, Rows, raw_parts
from sampan.inference import Inference
from sampan.layer import Layer
from sampan.parameters import Parameters, _holding
from sampan.topology import Topology

PRECISIONS = ("float32", "bfloat16", "int8")

_SAMPLE_INDEX = re.compile(r"(?<=\bsample )\d+")
# In JSON, the surrogate escapes of two bytes of one character, as in a Python 2 program's `str`.
_UNDECODED = re.compile(r"\\udc[c-f][0-9a-f]\\udc[89ab][0-9a-f]")


class Model:
    """A network with a copy of its values, for inference.

    One model serves many threads at once, and can be pickled.

    Args:
        outputs: A layer, or a list of layers.
        parameters: Must hold every parameter that the outputs need. Later changes to it do not
            reach the model. After training with `model_average`, the model gets the averages.
        metadata: Any JSON value, such as a vocabulary and the names of the classes.

    Attributes:
        metadata: As JSON gives it back: with lists for tuples, and strings for keys. It may be
            changed, and is saved with the model.
    """

    __module__ = "sampan"

    def __init__(
        self, outputs: Layer | Sequence[Layer], parameters: Parameters, metadata: Any = None
    ) -> None:
        check_type("Model", "parameters", parameters, Parameters)
        self.metadata: Any = json.loads(model_file.to_json("Model", metadata))
        topology = Topology(outputs)
        description = topology._description()
        description.update(
            evaluators=[],
            outputs_are_list=isinstance(outputs, list | tuple),
            levels={
                name: layer._row.level
                for name, layer in topology._layers.items()
                if layer._row.level is not None
            },
        )
        self._network = Network(description)
        values = parameters._snapshot_for(self._network, averaged=True)
        self._inference = Inference._over(self._network, values)

    def predict(
        self, batch: Samples, feeding: Feeding = None, batch_size: int | None = None
    ) -> Any:
        """Return an array for a flat output and a `Ragged` for a sequence, one item per sample.

        A layer that gives ids, such as `max_id`, gives integers. If `outputs` was a list, the
        result is a list too.

        Args:
            batch: Any number of samples, or a dict of whole columns.
            feeding: As in `SGD.train`.
            batch_size: How many samples run together. By default, as many as take about 64 MB.
        """
        if batch_size is not None:
            batch_size = min(integer("Model", "batch_size", batch_size, 1), 2**62)
        names = self._inference._outputs
        pieces: list[list[Rows]] = [[] for _ in names]
        for first, results in self._run(batch, feeding, batch_size):
            for name, found, result in zip(names, pieces, results, strict=True):
                found.append(_main_part(name, result))
                if self._network.layers[name]["type"] == "detection_output":
                    found[-1].values[:, 0] += first  # the image's index
        outputs = list(map(_joined, names, pieces))
        return outputs if self._network.description.get("outputs_are_list") else outputs[0]

    def generate(
        self, batch: Samples, feeding: Feeding = None
    ) -> list[list[tuple[list[int], float]]]:
        """Run the beam search, and return for each sample a list of `(ids, score)`, best first.

        The ids include the end mark if it was reached.
        """
        names = self._inference._outputs
        searches = [i for i, one in enumerate(names) if self._network.core.results_per_sample(one)]
        if len(searches) != 1:
            raise ModelError(
                f"generate needs one beam_search among the model's outputs, but {names} hold "
                f"{len(searches)}; use predict, or make a Model of one search"
            )
        generated = []
        for _, results in self._run(batch, feeding, None):
            parts = raw_parts(results[searches[0]])
            scores = iter(parts["prob"].values.ravel().tolist())
            for sequences in Ragged(*parts["id"]).to_lists():
                generated.append([(ids, next(scores)) for ids in sequences])
        return generated

    @functools.cached_property
    def parameters(self) -> Parameters:
        """A copy of the values, for a trainer of the same network to go on from.

        The model keeps its own values, so make a new `Model` after the training.
        """
        configs = map(ParameterConfig.from_description, self._network.description["parameters"])
        return _holding((one, self._inference._values.value(one.name)) for one in configs)

    @property
    def precision(self) -> str:
        """That of the weights of its matrix products: 'float32', 'bfloat16' or 'int8'."""
        return self._inference._values.precision()

    def with_precision(self, precision: str) -> "Model":
        """Return a copy whose matrix products have 'float32', 'bfloat16' or 'int8' weights.

        Values between layers stay float32. Going back up does not undo the rounding.
        """
        precision = Checks("Model").choice("precision", precision, PRECISIONS)
        values = self._inference._values.with_precision(self._network.core, precision)
        return self._over(self._network, values, copy.deepcopy(self.metadata))

    def save(self, path: Path, precision: str | None = None) -> None:
        """Write the network, its values and the metadata as one file, whole or not at all.

        The file has the model's own precision, unless another is given.
        """
        target = model_file.target("Model.save", path)
        if "parameters" in vars(self) and self.parameters._shared.updates:
            warn_once(
                "Model.save: model.parameters has been trained, but is a copy; to save the result, "
                "make a new Model(outputs, model.parameters)"
            )
        file = (self if precision is None else self.with_precision(precision))._file()
        if _UNDECODED.search(file.metadata):
            warn_once(
                "Model.save: the metadata holds byte strings beyond ASCII, which only Python 2 "
                "programs will read as the same words; decode them, as with word.decode('utf-8')"
            )
        file.save(target)

    @classmethod
    def load(cls, path: Path, precision: str | None = None) -> "Model":
        """Return the model in a file, in the precision in which it was saved or in the given one.

        Raises FormatError if the file is damaged, foreign or too new.
        """
        name = path_name("Model.load", path)
        model = cls._from_file(model_file.read(name, _core.FileKind.model), f"the file {name!r}")
        if precision is not None:
            model = model.with_precision(precision)
            _core.release_cached_buffers()  # the weights as they were read
        return model

    def export_onnx(self, path: Path) -> None:
        """Write the model in the ONNX format. Sequences become padded inputs with lengths."""
        from sampan import _onnx

        _onnx.export(self._network.core, self._network.description, self._value, path)

    def summary(self) -> str:
        """Return a table of the layers, with their levels, sizes and numbers of parameters."""
        return display.summary(self._network.description)

    def diagram(self, path: Path | None = None) -> display.Picture | None:
        """Draw the network into a .svg, .png or .pdf file, or write Graphviz's source to a .dot.

        Without a path, return a picture that a notebook shows.
        """
        if path is None:
            return display.Picture(display.render(self._network.description, "svg").decode())
        display.draw(self._network.description, path_name("Model.diagram", path))
        return None

    def __repr__(self) -> str:
        return f"<Model {display.route(self._network.description)}>"

    def _repr_html_(self) -> str:
        return display.summary(self._network.description)._repr_html_()

    def __getstate__(self) -> bytes:
        return self._file().to_bytes()

    def __setstate__(self, state: bytes) -> None:
        self._take(_core.ModelFile.from_bytes(state), "the pickled model")

    @classmethod
    def _over(cls, network: Network, values: _core.ParameterSet, metadata: Any) -> "Model":
        model = cls.__new__(cls)
        model.metadata, model._network = metadata, network
        model._inference = Inference._over(network, values)
        return model

    @classmethod
    def _from_file(cls, file: _core.ModelFile, title: str) -> "Model":
        model = cls.__new__(cls)
        model._take(file, title)
        return model

    def _take(self, file: _core.ModelFile, title: str) -> None:
        with model_file.interpreting(title):
            self.metadata = json.loads(file.metadata)
            self._network = Network(model_file.description_of(file))
        self._inference = Inference._over(self._network, file.parameters())

    def _file(self) -> _core.ModelFile:
        return _core.ModelFile(
            _core.FileKind.model,
            json.dumps(self._network.description, separators=(",", ":")),
            self._inference._values,
            model_file.to_json("Model", self.metadata),
        )

    def _value(self, name: str) -> NDArray[Any]:
        """Return a copy of a parameter, in the shape that the description gives it."""
        records: list[Record] = self._network.description["parameters"]
        items: NDArray[Any] = self._inference._values.value(name).items()
        return items.reshape(next(record["dims"] for record in records if record["name"] == name))

    @functools.cached_property
    def _default_feeder(self) -> Feeder:
        return Feeder(self._network, None)

    def _run(
        self, data: Samples, feeding: Feeding, batch_size: int | None
    ) -> Iterator[tuple[int, list[_core.LayerResult]]]:
        """Yield each batch's first sample and outputs; for no samples, those of an empty batch."""
        feeder = self._default_feeder if feeding is None else Feeder(self._network, feeding)
        found = False
        for first, part in splitting.split(data, self._network, feeder, batch_size):
            try:
                if (batch := feeder.convert(part)) is None:
                    continue
                results = self._inference._forward_batch(batch)
            except DataError as error:
                error.args = (_renumbered(str(error), first),)
                raise
            found = True
            yield first, results
        if not found:
            yield 0, self._inference._forward_batch(feeder.empty())


def _renumbered(message: str, first: int) -> str:
    """Make a message count samples from the start of the input, and not of its batch."""
    return _SAMPLE_INDEX.sub(lambda match: str(first + int(match[0])), message, count=1)


def _main_part(name: str, result: _core.LayerResult) -> Rows:
    parts = raw_parts(result)
    for field in ("id", "value"):
        if field in parts:
            return parts[field]
    raise ModelError(f"layer {name!r} has no output to predict")


def _joined(name: str, pieces: list[Rows]) -> NDArray[Any] | Ragged:
    values, offsets = pieces[0]
    if len(pieces) > 1:
        widths = {piece.values.shape[1:] for piece in pieces}
        if len(widths) > 1:
            raise DataError(
                f"layer {name!r} gives rows of the shapes {sorted(widths)} for these samples, "
                "which cannot be joined; predict images of one size at a time"
            )
        values = np.concatenate([piece.values for piece in pieces])
        offsets = tuple(
            np.cumsum(np.concatenate([[0], *map(np.diff, level)]))
            for level in zip(*(piece.offsets for piece in pieces), strict=True)
        )
    return Ragged._unchecked(values, offsets) if offsets else values
