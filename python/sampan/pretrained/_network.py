"""An encoder's layers. Each parameter is named after its tensor in the model's files."""

from collections.abc import Callable
from typing import Any, NamedTuple

from sampan import activation, data_type, layer, pooling
from sampan._graph.names import scope
from sampan._runtime.network import Network
from sampan.attr import Param
from sampan.layer import Layer
from sampan.pretrained._config import ACTIVATIONS, Config
from sampan.topology import Topology

PREFIX = "encoder"
WORDS = "embeddings.word_embeddings.weight"
POOLING_WEIGHTS = "pooling.weights"  # 1, 2, 3 and so on, which no file holds
_MPNET_BUCKETS = 32


class Tensor(NamedTuple):
    """How a file holds a parameter."""

    shape: tuple[int, ...]
    transposed: bool = False


class Builder:
    """Makes an encoder's layers, and notes in `tensors` what they need.

    Args:
        config: The architecture.
        attr: Gives the attribute of a tensor's parameter.
        dropout: Whether training drops values, at the config's rates.
    """

    def __init__(self, config: Config, attr: Callable[[str], Param], dropout: bool) -> None:
        self.tensors: dict[str, Tensor] = {}
        self._config, self._attr, self._drops = config, attr, dropout

    def states(self, ids: Layer, segments: Layer | None, name: str | None = None) -> Layer:
        """Return the last block's state of each token."""
        x = self._embeddings(ids, segments)
        for number in range(self._config.num_layers):
            is_last = number == self._config.num_layers - 1
            x = self._block(x, f"{self._config.family.block}.{number}.", name if is_last else None)
        return x

    def pooled(self, states: Layer, name: str | None = None) -> Layer:
        """Return what the last layer of the architecture's sequence classifier reads."""
        config = self._config
        x = layer.first_seq(states)
        if config.padding_id is not None:  # RoBERTa's and MPNet's heads
            x = self._dropout(x, config.head_dropout)
        act = activation.Relu() if config.model_type == "distilbert" else activation.Tanh()
        x = self.dense(x, config.size, config.family.pooler, act, name)
        return self._dropout(x, config.head_dropout)

    def embedding(self, states: Layer) -> Layer:
        """Return a text's vector."""
        x = states
        for number, module in enumerate(self._config.modules):
            x = self._module(x, module, f"module.{number}.")
        return layer.addto([x], name="embedding")

    def dense(
        self,
        x: Layer,
        size: int,
        stem: str,
        act: activation.Base | None = None,
        name: str | None = None,
        bias: bool = True,
    ) -> Layer:
        """Return a layer over the tensors `stem`.weight and `stem`.bias."""
        weight = self._tensor(f"{stem}.weight", size, x.size, transposed=True)
        offset = bias and self._tensor(f"{stem}.bias", size)
        return layer.fc(x, size, act or activation.Linear(), name, weight, offset)

    def _tensor(self, name: str, *shape: int, transposed: bool = False) -> Param:
        self.tensors[name] = Tensor(shape, transposed)
        return self._attr(name)

    def _dropout(self, x: Layer, rate: float) -> Layer:
        return layer.dropout(x, rate, upscale=True) if self._drops and rate else x

    def _norm(self, x: Layer, stem: str, epsilon: float, name: str | None = None) -> Layer:
        scale, shift = (self._tensor(f"{stem}.{part}", x.size) for part in ("weight", "bias"))
        return layer.layer_norm(x, None, name, scale, shift, epsilon=epsilon)

    def _embeddings(self, ids: Layer, segments: Layer | None) -> Layer:
        config = self._config
        x = layer.embedding(ids, config.size, None, self._tensor(WORDS, ids.size, config.size))
        offset = 0 if config.padding_id is None else config.padding_id + 1
        positions = layer.position_embedding(
            x,
            config.max_length,
            offset,
            param_attr=self._tensor(
                "embeddings.position_embeddings.weight", offset + config.max_length, config.size
            ),
            ids=ids if offset else None,
            padding_id=config.padding_id,
        )
        if config.num_segments:
            shape = (config.num_segments, config.size)
            table = self._tensor("embeddings.token_type_embeddings.weight", *shape)
            if segments is None:
                x = x + layer.parameter(shape, table)[0]
            else:
                x = layer.addto([x, layer.embedding(segments, config.size, None, table)])
        x = self._norm(layer.addto([x, positions]), "embeddings.LayerNorm", config.epsilon)
        return self._dropout(x, config.dropout)

    def _block(self, x: Layer, stem: str, name: str | None) -> Layer:
        config, family, size = self._config, self._config.family, self._config.size
        parts = [stem + part for part in family.attention]
        relative: dict[str, Any] = {}
        if config.model_type == "mpnet":
            shape = (_MPNET_BUCKETS, config.num_heads)
            table = self._tensor("encoder.relative_attention_bias.weight", *shape)
            relative = {"relative_buckets": _MPNET_BUCKETS, "relative_attr": table}
        y = layer.self_attention(
            x,
            config.num_heads,
            dropout=config.attention_dropout if self._drops else 0,
            param_attr=[self._tensor(f"{p}.weight", size, size, transposed=True) for p in parts],
            bias_attr=[self._tensor(f"{p}.bias", size) for p in parts],
            **relative,
        )
        if config.model_type != "distilbert":
            y = self._dropout(y, config.dropout)
        x = self._norm(layer.addto([x, y]), stem + family.attention_norm, config.epsilon)
        act = ACTIVATIONS[config.activation]()
        y = self.dense(x, config.inner_size, stem + family.dense[0], act)
        y = self._dropout(self.dense(y, size, stem + family.dense[1]), config.dropout)
        return self._norm(layer.addto([x, y]), stem + family.dense_norm, config.epsilon, name)

    def _module(self, x: Layer, module: dict[str, Any], stem: str) -> Layer:
        match module["type"]:
            case "Pooling":
                parts = [self._pool(x, mode) for mode in module["modes"]]
                return parts[0] if len(parts) == 1 else layer.concat(parts)
            case "Dense":
                size, act = module["size"], ACTIVATIONS[module["activation"]]()
                y = self.dense(x, size, stem + "linear", act, bias=module["bias"])
                if not module["residual"]:
                    return y
                if x.size != size:
                    x = self.dense(x, size, stem + "residual", bias=False)
                return layer.addto([x, y])
            case "LayerNorm":
                return self._norm(x, stem + "norm", 1e-5)
            case "Normalize":
                return layer.row_l2_norm(x)
        return x[:, : module["size"]]

    def _pool(self, x: Layer, mode: str) -> Layer:
        if mode in ("cls", "lasttoken"):
            return layer.first_seq(x) if mode == "cls" else layer.last_seq(x)
        if mode == "weightedmean":
            length = self._config.max_length
            table = self._tensor(POOLING_WEIGHTS, length, 1)
            weights = layer.position_embedding(x[:, :1], length, param_attr=table)
            return layer.pooling(x * weights, pooling.Sum()) / layer.pooling(weights, pooling.Sum())
        kinds = {"max": pooling.Max, "mean": pooling.Avg}
        return layer.pooling(x, kinds.get(mode, pooling.SquareRootN)())


def inference_network(config: Config) -> tuple[Network, dict[str, Tensor]]:
    """Return a network whose output is `logits` if there is a head, and otherwise `embedding`.

    It also has the layers `states`, `embedding` and, where there is a pooler, `pooled`.
    """
    builder = Builder(config, lambda tensor: Param(f"{PREFIX}.{tensor}"), dropout=False)
    with scope():
        ids = layer.data("ids", data_type.integer_value_sequence(config.vocabulary_size))
        segments = None
        if config.reads_segments:
            segments = layer.data("segments", data_type.integer_value_sequence(config.num_segments))
        states = builder.states(ids, segments, "states")
        output = builder.embedding(states)
        others = [output]
        if config.has_pooler:
            others.append(builder.pooled(states, "pooled"))
        if config.head == "sequence":
            stem = config.family.classifier
            output = builder.dense(others[-1], len(config.labels), stem, name="logits")
        elif config.head == "token":
            output = builder.dense(states, len(config.labels), "classifier", name="logits")
        topology = Topology(output, others)
    description = topology._description()
    levels = {name: one._row.level for name, one in topology._layers.items()}
    description.update(
        extra_outputs=[],
        outputs_are_list=False,
        levels={name: level for name, level in levels.items() if level is not None},
    )
    return Network(description), builder.tensors
