"""What config.json says about a model, in one form for the five architectures."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from sampan import activation
from sampan._base.checks import integer, real
from sampan.pretrained._source import Source


class Family(NamedTuple):
    """The names of an architecture's tensors. Those of a block follow `block` and its number."""

    prefix: str  # of the encoder's tensors, in a model that has a head
    block: str = "encoder.layer"
    attention: tuple[str, ...] = (
        "attention.self.query",
        "attention.self.key",
        "attention.self.value",
        "attention.output.dense",
    )
    attention_norm: str = "attention.output.LayerNorm"
    dense: tuple[str, str] = ("intermediate.dense", "output.dense")
    dense_norm: str = "output.LayerNorm"
    pooler: str = "classifier.dense"  # the hidden layer of a sequence classifier
    classifier: str = "classifier.out_proj"


FAMILIES = {
    "bert": Family("bert", pooler="pooler.dense", classifier="classifier"),
    "distilbert": Family(
        "distilbert",
        "transformer.layer",
        tuple(f"attention.{part}_lin" for part in ("q", "k", "v", "out")),
        "sa_layer_norm",
        ("ffn.lin1", "ffn.lin2"),
        "output_layer_norm",
        "pre_classifier",
        "classifier",
    ),
    "roberta": Family("roberta"),
    "xlm-roberta": Family("roberta"),
    "mpnet": Family(
        "mpnet",
        attention=tuple(f"attention.attn.{part}" for part in "qkvo"),
        attention_norm="attention.LayerNorm",
    ),
}

ACTIVATIONS: dict[str, Callable[[], activation.Base]] = {
    **dict.fromkeys(("gelu", "gelu_python"), activation.Gelu),
    **dict.fromkeys(
        ("gelu_new", "gelu_fast", "gelu_accurate", "gelu_pytorch_tanh", "gelu_python_tanh"),
        functools.partial(activation.Gelu, approximate=True),
    ),
    **dict.fromkeys(("silu", "swish"), activation.Silu),
    "relu": activation.Relu,
    "tanh": activation.Tanh,
    "linear": activation.Linear,
}

_DISTILBERT_KEYS = {
    "hidden_size": "dim",
    "num_hidden_layers": "n_layers",
    "num_attention_heads": "n_heads",
    "intermediate_size": "hidden_dim",
    "hidden_act": "activation",
    "hidden_dropout_prob": "dropout",
    "attention_probs_dropout_prob": "attention_dropout",
    "classifier_dropout": "seq_classif_dropout",
}
_HEADS = {"ForSequenceClassification": "sequence", "ForTokenClassification": "token"}
_MOST_LAYERS = 1000  # the network is built before any tensor is looked for
_MOST_LABELS = 10**7


@dataclasses.dataclass(frozen=True)
class Config:
    """All that is needed to build an encoder's network. A saved encoder holds it as JSON."""

    model_type: str
    vocabulary_size: int
    size: int
    inner_size: int
    num_layers: int
    num_heads: int
    max_length: int
    padding_id: int | None  # if set, positions start after it
    num_segments: int
    activation: str
    epsilon: float
    dropout: float
    attention_dropout: float
    head_dropout: float
    head: str | None  # "sequence" or "token"
    labels: list[str]
    problem_type: str | None = None  # transformers' name for what the head was trained on
    has_pooler: bool = False
    reads_segments: bool = False
    # The steps from the tokens' states to a text's vector; see _modules.py.
    modules: list[dict[str, Any]] = dataclasses.field(default_factory=list)

    @property
    def family(self) -> Family:
        """The names of the tensors."""
        return FAMILIES[self.model_type]


def read_config(source: Source, file: str, given: dict[str, Any]) -> Config:
    """Interpret the contents of a config.json, or refuse what Sampan would compute differently."""
    kind = given.get("model_type")
    if not isinstance(kind, str) or kind not in FAMILIES:
        raise source.error(
            f"the model_type in {file} is {kind!r}, but the supported architectures are "
            + ", ".join(FAMILIES)
        )
    if given.get("auto_map"):
        raise source.error(f"the auto_map in {file} asks for remote code, which is never run")
    for key in ("is_decoder", "add_cross_attention", "pruned_heads", "quantization_config"):
        if given.get(key):
            raise source.error(f"{file} sets {key}, which is not supported")
    if (positions := given.get("position_embedding_type") or "absolute") != "absolute":
        raise source.error(
            f"the position_embedding_type in {file} is {positions!r}, but must be 'absolute'"
        )
    with source.interpreting(file):
        config = _interpret(kind, file, given)
    if config.activation not in ACTIVATIONS:
        raise source.error(
            f"the activation in {file} is {config.activation!r}, but must be one of "
            + ", ".join(ACTIVATIONS)
        )
    return config


def _interpret(kind: str, file: str, given: dict[str, Any]) -> Config:
    distilled = kind == "distilbert"

    def setting(key: str, default: object) -> tuple[str, object]:
        own = _DISTILBERT_KEYS.get(key, key) if distilled else key
        return own, default if given.get(own) is None else given[own]

    def whole(key: str, default: int | None, low: int = 1, high: int = 2**31) -> int:
        return integer(file, *setting(key, default), low, high)

    def rate(key: str, default: float) -> float:
        return real(file, *setting(key, default), "from 0 to 1", lambda x: 0 <= x <= 1)

    padding_id = None
    if kind not in ("bert", "distilbert"):
        padding_id = 1 if kind == "mpnet" else whole("pad_token_id", 1, 0)
    offset = 0 if padding_id is None else padding_id + 1
    classes = given.get("architectures") or ()
    head = next((_HEADS[end] for end in _HEADS for name in classes if name.endswith(end)), None)
    labels = []
    if head and (names := given.get("id2label")):
        labels = [str(names[str(number)]) for number in range(len(names))]
    elif head:
        count = whole("num_labels", given.get("_num_labels", 2), high=_MOST_LABELS)
        labels = [f"LABEL_{number}" for number in range(count)]
    dropout = rate("hidden_dropout_prob", 0.1)
    epsilon = real(file, *setting("layer_norm_eps", 1e-12), "above 0", lambda x: x > 0)
    return Config(
        model_type=kind,
        vocabulary_size=whole("vocab_size", None),
        size=whole("hidden_size", 768),
        inner_size=whole("intermediate_size", 3072),
        num_layers=whole("num_hidden_layers", 6 if distilled else 12, high=_MOST_LAYERS),
        num_heads=whole("num_attention_heads", 12),
        max_length=whole("max_position_embeddings", 512, offset + 1) - offset,
        padding_id=padding_id,
        num_segments=0 if distilled or kind == "mpnet" else whole("type_vocab_size", 2),
        activation=str(setting("hidden_act", "gelu")[1]),
        epsilon=1e-12 if distilled else epsilon,
        dropout=dropout,
        attention_dropout=rate("attention_probs_dropout_prob", 0.1),
        head_dropout=rate("classifier_dropout", 0.2 if distilled else dropout),
        head=head,
        labels=labels,
        problem_type=str(problem) if (problem := given.get("problem_type")) else None,
    )
