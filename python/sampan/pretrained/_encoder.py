"""`Encoder`: a network, its values and its tokenizer."""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan import _core
from sampan._base.files import Path
from sampan._errors import FormatError, ModelError
from sampan._feed.feeder import Feeder
from sampan._feed.ragged import Ragged
from sampan._formats import model_file
from sampan._formats.stored_json import need, typed
from sampan._graph.call import Call
from sampan._graph.layer import Holds, Layer
from sampan._graph.names import atomic
from sampan._model import Model
from sampan._runtime.network import REAL
from sampan.attr import Param
from sampan.parameters import Parameters
from sampan.pretrained._batching import calls
from sampan.pretrained._config import ACTIVATIONS, FAMILIES, Config
from sampan.pretrained._modules import MEAN
from sampan.pretrained._network import PREFIX, WORDS, Builder, inference_network
from sampan.pretrained._progress import Progress
from sampan.pretrained._spans import Span, spans_of
from sampan.pretrained._tokenizer import Tokenizer

NEW_WEIGHTS_STD = 0.02

_FORMAT_VERSION = 1
_HEADS = {
    None: "has no head, so it can only embed",
    "sequence": "has a sequence-classification head, so use score",
    "token": "has a token-classification head, so use tag",
}


class Encoder:
    """A pretrained text encoder, as `pretrained.load` gives it.

    Texts come as a list, any other iterable, or a column of NumPy, pandas, Polars or Arrow. A text
    beyond the model's limit is cut. Its result has the same bits alone and in any batch. One
    encoder serves many threads at once, and can be pickled.
    """

    __module__ = "sampan.pretrained"

    def __init__(self, model: Model, config: Config, tokenizer: Tokenizer) -> None:
        self._network, self._values = model._network, model._inference._values
        self._config, self._tokenizer = config, tokenizer
        self._slots = {name: one.slot for name, one in Feeder(self._network, None).inputs.items()}
        self._sizes = {"embedding": model._network.layers["embedding"]["size"]}
        self._sizes["logits"] = len(config.labels)
        # The weights by which each token is multiplied.
        self._work = config.num_layers * config.size * (4 * config.size + 2 * config.inner_size)

    @property
    def labels(self) -> list[str]:
        """The names of the head's outputs, in order. With no head, the list is empty."""
        return list(self._config.labels)

    @property
    def vocabulary_size(self) -> int:
        """The size of the data layer that `layer` takes."""
        return self._config.vocabulary_size

    @property
    def precision(self) -> str:
        """That of the weights of its matrix products: 'float32', 'bfloat16' or 'int8'."""
        return self._values.precision()

    def embed(self, texts: Iterable[str]) -> NDArray[np.float32]:
        """Return a row for each text.

        It is pooled and normalised as the model's sentence-transformers files say. Without them it
        is the mean over the tokens.
        """
        return self._rows("embed", "embedding", texts, pairs=False)

    def score(self, texts_or_pairs: Iterable[str | Sequence[str]]) -> NDArray[np.float32]:
        """Return the logits of the sequence-classification head: a column for each of `labels`.

        An item is a text, or a pair such as a query and a passage.
        """
        self._need_head("score", "sequence")
        return self._rows("score", "logits", texts_or_pairs, pairs=True)

    def tag(self, texts: Iterable[str]) -> list[list[Span]]:
        """Return each text's spans, as `(start, end, label, score)` in characters.

        Neighbouring tokens of one type form a span, unless the later one has a B- label.
        """
        self._need_head("tag", "token")
        spans = []
        for encodings, logits in self._run("tag", "logits", texts, pairs=False, offsets=True):
            ends = np.cumsum([len(encoding) for encoding in encodings])
            for encoding, rows in zip(encodings, np.split(logits, ends[:-1]), strict=True):
                spans.append(spans_of(encoding, rows, self._config.labels))
        return spans

    def tokenize(self, texts: Iterable[str]) -> Ragged:
        """Return the ids that the network reads for each text, with its special tokens."""
        return _columns(self._tokenizer.encode("tokenize", texts), ["ids"])[0]

    def tokenize_pairs(self, pairs: Iterable[str | Sequence[str]]) -> tuple[Ragged, Ragged]:
        """Return the ids that `score` would read for each pair, and the segment of each token."""
        chunks = self._tokenizer.encode("tokenize_pairs", pairs, pairs=True)
        ids, segments = _columns(chunks, ["ids", "type_ids"])
        if self._config.num_segments < 2:  # the tokenizer may mark segments that the model lacks
            segments = Ragged(np.zeros_like(ids.values), ids.offsets)
        return ids, segments

    @atomic
    def layer(
        self,
        ids: Layer,
        trainable: bool = True,
        *,
        segments: Layer | None = None,
        pooled: bool = False,
        dropout: bool = True,
        sparse_update: bool = False,
        name: str = PREFIX,
    ) -> Layer:
        """Return the state of each token, as a layer whose initial values are the weights.

        Args:
            ids: A sequence, or a nested one, of ids below `vocabulary_size`.
            trainable: If false, training leaves the weights as they are.
            segments: For each token, 0 in the first text of a pair and 1 in the second.
            pooled: Give a row for each sequence instead: the first token's state after the hidden
                layer of the architecture's classifier. That layer is new if the model lacks it.
            dropout: Whether training drops values, at the model's own rates.
            sparse_update: Update only the rows of the word table that a batch uses.
            name: The prefix of the parameters' names. Calls with one name share their weights, so
                another encoder, or a frozen copy beside a trainable one, needs another name.
        """
        call, config = Call("Encoder.layer"), self._config
        inputs = {"ids": (ids, config.vocabulary_size)}
        if segments is not None:
            if not config.num_segments:
                raise call.error(f"segments is given, but {config.model_type} has none")
            inputs["segments"] = (segments, config.num_segments)
        for role, (given, size) in inputs.items():
            call.need_level(role, read := call.read(role, given, Holds.IDS))
            if read.size != size:
                raise call.error(
                    f"{role} has the size {read.size}, but this encoder needs "
                    f"data_type.integer_value_sequence({size})"
                )
        name, frozen = call.text("name", name), not call.flag("trainable", trainable)
        sparse = call.flag("sparse_update", sparse_update)

        def attr(tensor: str) -> Param:
            if not config.has_pooler and tensor.startswith(config.family.pooler):
                std = NEW_WEIGHTS_STD if tensor.endswith("weight") else 0
                return Param(f"{name}.{tensor}", initial_std=std)
            param = Param(
                f"{name}.{tensor}",
                sparse_update=sparse and tensor == WORDS,
                initializer=functools.partial(self._weight, tensor),
            )
            # Param leaves out a false value, and a frozen call would then freeze this one too.
            param.attr["is_static"] = frozen
            return param

        builder = Builder(config, attr, call.flag("dropout", dropout))
        states = builder.states(ids, segments)
        return builder.pooled(states) if call.flag("pooled", pooled) else states

    def save(self, path: Path) -> None:
        """Write one model file with the tokenizer inside, whole or not at all.

        `pretrained.load` reads it. So do `Model.load` and the C library, which take ids.
        """
        self._model().save(path)

    def __repr__(self) -> str:
        config = self._config
        head = f", {len(config.labels)} labels for each {config.head}" if config.head else ""
        shape = f"{config.num_layers} layers of {config.size}"
        return f"<Encoder: {config.model_type}, {shape}{head}, {self.precision}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder._from_model, (self._model(), "the pickled encoder")

    def _model(self) -> Model:
        saved = {
            "version": _FORMAT_VERSION,
            "config": dataclasses.asdict(self._config),
            "tokenizer": self._tokenizer.to_json(),
        }
        return Model._over(self._network, self._values, {"encoder": saved})

    @staticmethod
    def _from_model(model: Model, title: str) -> "Encoder":
        if not isinstance(model.metadata, dict) or "encoder" not in model.metadata:
            is_task = isinstance(model.metadata, dict) and "task" in model.metadata
            loader = "tasks.load" if is_task else "Model.load"
            raise FormatError(f"{title} holds a model that is no encoder; read it with {loader}")
        saved = model.metadata["encoder"]
        if isinstance(saved, dict) and saved.get("version", _FORMAT_VERSION) != _FORMAT_VERSION:
            raise FormatError(f"{title} holds an encoder of a newer version of Sampan")
        with model_file.interpreting(title):
            config, layers = typed(saved["config"], Config), model._network.layers
            levels = model._network.description["levels"]
            need(
                config.model_type in FAMILIES
                and config.activation in ACTIVATIONS
                and config.head in _HEADS
                and min(config.num_layers, config.size, config.inner_size) > 0
                and config.reads_segments == ("segments" in layers)
                and (not config.head or len(config.labels) == layers["logits"]["size"])
                and (config.head == "token") == bool(levels.get("logits"))
                and all("type" in module for module in config.modules),
                "settings",
            )
            return Encoder(model, config, Tokenizer.from_json(saved["tokenizer"]))

    def _head_attrs(self) -> tuple[Param, Param]:
        """Return those of the weight and the bias of a new head, which `_fine_tuned` looks for."""
        stem = f"{PREFIX}.{self._config.family.classifier}"
        weight = Param(f"{stem}.weight", initial_std=NEW_WEIGHTS_STD)
        return weight, Param(f"{stem}.bias", initial_std=0)

    def _fine_tuned(self, parameters: Parameters, labels: list[str]) -> "Encoder":
        """Return the classifier that was trained as a new head on `layer(ids, pooled=True)`."""
        config = dataclasses.replace(
            self._config,
            head="sequence",
            labels=labels,
            problem_type=None,
            has_pooler=True,
            reads_segments=False,
            modules=[MEAN],
        )
        network, _ = inference_network(config)
        model = Model._over(network, parameters._snapshot_for(network), None)
        return Encoder(model, config, self._tokenizer)

    def _weight(self, tensor: str, _parameter: str) -> NDArray[Any]:
        name = f"{PREFIX}.{tensor}"
        records = self._network.description["parameters"]
        values: NDArray[Any] = self._values.value(name).view()
        values.flags.writeable = False
        return values.reshape(next(one["dims"] for one in records if one["name"] == name))

    def _need_head(self, who: str, head: str) -> None:
        if self._config.head != head:
            raise ModelError(
                f"{who} needs a {head}-classification head, but this model "
                + _HEADS[self._config.head]
            )

    def _rows(self, who: str, output: str, texts: Iterable[Any], pairs: bool) -> NDArray[Any]:
        """Return a row for each text. They are never held twice, since they may be very many."""
        size = self._sizes[output]
        result, done = np.empty((operator.length_hint(texts), size), REAL), 0
        for _, rows in self._run(who, output, texts, pairs):
            end = done + len(rows)
            if end > len(result):
                result.resize((end + end // 8, size), refcheck=False)
            result[done:end], done = rows, end
        if done != len(result):
            result.resize((done, size), refcheck=False)
        return result

    def _run(
        self, who: str, output: str, texts: Iterable[Any], pairs: bool, offsets: bool = False
    ) -> Iterator[tuple[list[Any], NDArray[Any]]]:
        """Yield each batch's encodings, and the rows that a layer gives for them."""
        progress = Progress(who, operator.length_hint(texts))
        try:
            for chunk in self._tokenizer.encode(who, texts, pairs, offsets):
                for parts in calls(list(map(len, chunk)), _core.running_thread_count(), self._work):
                    batches = [chunk[part.start : part.stop] for part in parts]
                    yield from zip(batches, self._forward(output, batches, pairs), strict=True)
                    progress.advance(sum(map(len, parts)))
        finally:
            progress.close()

    def _forward(self, output: str, batches: list[list[Any]], pairs: bool) -> list[NDArray[Any]]:
        order = sorted(range(len(batches)), key=lambda i: -sum(map(len, batches[i])))
        fed = [self._feed(batches[i], pairs) for i in order]
        results = self._network.core.infer_in_streams([output], fed, self._values)
        rows = {}
        for i, (result,) in zip(order, results, strict=True):
            assert result.value is not None
            rows[i] = result.value.items().reshape(-1, self._sizes[output])
        return [rows[i] for i in range(len(batches))]

    def _feed(self, encodings: list[Any], pairs: bool) -> _core.Batch:
        batch = _core.Batch()
        batch.add_cells(self._slots["ids"], [encoding.ids for encoding in encodings])
        if self._config.reads_segments:
            batch.add_cells(self._slots["segments"], [one.type_ids for one in encodings])
        elif pairs and self._config.num_segments > 1 and any(any(e.type_ids) for e in encodings):
            raise ModelError("score was given a pair, but this model was trained on single texts")
        return batch


def _columns(chunks: Iterable[list[Any]], fields: list[str]) -> list[Ragged]:
    """Return some fields of the encodings, each as one column."""
    pieces, lengths = {field: [np.zeros(0, np.int64)] for field in fields}, [0]
    for encodings in chunks:
        for field, found in pieces.items():
            items = itertools.chain.from_iterable(getattr(one, field) for one in encodings)
            found.append(np.fromiter(items, np.int64))
        lengths += map(len, encodings)
    return [Ragged(np.concatenate(found), [np.cumsum(lengths)]) for found in pieces.values()]
