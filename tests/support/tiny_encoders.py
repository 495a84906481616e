"""Tiny random models in the hub's layout, and their arithmetic in NumPy."""

import json
import math
import string

import numpy as np
import tokenizers
from safetensors.numpy import save_file

KINDS = ["bert", "distilbert", "roberta", "xlm-roberta", "mpnet"]
SIZE, INNER, HEADS, LAYERS, POSITIONS = 24, 40, 3, 2, 150
WORDS = ["the", "boat", "river", "rice", "good", "bad", "cafe", "red", "blue", "slow"]
TEXTS = [
    "the boat",
    "",
    "The good CAFÉ, on the <pad> river!",
    " ".join(WORDS * 30),  # beyond every limit
    "rice",
]
HEAD_CLASSES = {
    None: "Model",
    "sequence": "ForSequenceClassification",
    "token": "ForTokenClassification",
}
LABELS = ["O", "B-X", "I-X", "B-Y", "I-Y"]
FUNCTIONS = {
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2,
    "gelu_new": lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
    "relu": lambda x: np.maximum(x, 0),
    "silu": lambda x: x / (1 + np.exp(-x)),
}


def write_json(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(contents))


def edit_json(path, **changes):
    write_json(path, (json.loads(path.read_text()) if path.exists() else {}) | changes)


def write_tokenizer(folder, kind):
    """Write the fewest files that serve, and return the vocabulary's size."""
    letters = [*string.ascii_letters, *",.!<>"]
    pieces = [*WORDS, *letters, *(f"##{letter}" for letter in letters)]
    angled = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    if kind == "roberta":
        tokens = [*angled, *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), "th", "the"]
        write_json(folder / "vocab.json", {token: i for i, token in enumerate(tokens)})
        (folder / "merges.txt").write_text("#version: 0.2\nt h\nth e\n")
    elif kind == "xlm-roberta":
        tokens = [*angled, "▁", *(f"▁{word}" for word in WORDS), *letters]
        tokenizer = tokenizers.Tokenizer(tokenizers.models.Unigram([(t, -1.0) for t in tokens], 3))
        tokenizer.add_special_tokens(angled)
        tokenizer.post_processor = tokenizers.processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
        tokenizer.enable_truncation(7)  # published files hold such leftovers
        tokenizer.enable_padding(length=7)
        tokenizer.save(str(folder / "tokenizer.json"))
    else:
        bracketed = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
        tokens = [*angled, "[UNK]", *pieces] if kind == "mpnet" else [*bracketed, *pieces]
        (folder / "vocab.txt").write_text("\n".join(tokens) + "\n")
    return len(tokens)


def block_names(kind, number):
    """Of the queries, keys, values, output, first norm, two dense layers and second norm."""
    if kind == "distilbert":
        names = [f"attention.{part}_lin" for part in ("q", "k", "v", "out")]
        names += ["sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"]
        return [f"transformer.layer.{number}.{name}" for name in names]
    if kind == "mpnet":
        names = ["attn.q", "attn.k", "attn.v", "attn.o", "LayerNorm"]
    else:
        names = ["self.query", "self.key", "self.value", "output.dense", "output.LayerNorm"]
    names = [f"attention.{name}" for name in names]
    names += ["intermediate.dense", "output.dense", "output.LayerNorm"]
    return [f"encoder.layer.{number}.{name}" for name in names]


def head_names(kind):
    return {
        "bert": ("pooler.dense", "classifier"),
        "distilbert": ("pre_classifier", "classifier"),
    }.get(kind, ("classifier.dense", "classifier.out_proj"))


def bucket(offset):
    distance = abs(offset)
    if distance >= 8:
        distance = min(15, 8 + int(2 * math.log2(distance / 8)))
    return distance + 16 * (offset > 0)


class Tiny:
    """Writes a model into `folder`. `tensors` has its values, by their names without a prefix."""

    def __init__(self, folder, kind="bert", head=None, act="gelu", labels=LABELS, seed=0):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.kind, self.head, self.act = folder, kind, head, act
        self.random, self.tensors = np.random.default_rng(seed), {}
        self.epsilon = 1e-12 if kind == "distilbert" else 1e-2  # large, so that a wrong one shows
        self.offset = 0 if kind in ("bert", "distilbert") else 2
        words = write_tokenizer(folder, kind)
        self._draw_tensors(words, len(labels))
        self.write()
        if kind == "distilbert":
            config = {"dim": SIZE, "hidden_dim": INNER, "n_heads": HEADS, "n_layers": LAYERS}
            config["activation"] = act
        else:
            config = {"hidden_size": SIZE, "intermediate_size": INNER, "hidden_act": act}
            config |= {"num_attention_heads": HEADS, "num_hidden_layers": LAYERS}
            config |= {"layer_norm_eps": self.epsilon, "type_vocab_size": 1 + (kind == "bert")}
        config |= {"model_type": kind, "vocab_size": words, "max_position_embeddings": POSITIONS}
        config |= {"architectures": ["Tiny" + HEAD_CLASSES[head]], "pad_token_id": self.offset // 2}
        write_json(folder / "config.json", config | {"id2label": dict(enumerate(labels))})

    def draw(self, *shape, mean=0, std=0.3):
        return self.random.normal(mean, std, shape).astype(np.float32)

    def _draw_tensors(self, words, labels):
        def add(name, *shape, mean=0):
            self.tensors[f"{name}.weight"] = self.draw(*shape, mean=mean)
            if not name.endswith(("_embeddings", "_bias")):
                self.tensors[f"{name}.bias"] = self.draw(shape[0], std=0.1)

        add("embeddings.word_embeddings", words, SIZE)
        add("embeddings.position_embeddings", POSITIONS, SIZE)
        add("embeddings.LayerNorm", SIZE, mean=1)
        if self.kind == "mpnet":
            add("encoder.relative_attention_bias", 32, HEADS)
        elif self.kind != "distilbert":
            add("embeddings.token_type_embeddings", 1 + (self.kind == "bert"), SIZE)
        shapes = [*[(SIZE, SIZE)] * 4, (SIZE,), (INNER, SIZE), (SIZE, INNER), (SIZE,)]
        for number in range(LAYERS):
            for name, shape in zip(block_names(self.kind, number), shapes, strict=True):
                add(name, *shape, mean=len(shape) == 1)
        pooler, classifier = head_names(self.kind)
        if self.head == "sequence" or (self.kind, self.head) == ("bert", None):
            add(pooler, SIZE, SIZE)
        if self.head:
            add(classifier if self.head == "sequence" else "classifier", labels, SIZE)

    def stored(self):
        """Return the tensors under the names that a file gives them."""
        prefix = self.kind.removeprefix("xlm-") + "." if self.head else ""
        return {
            ("" if "classifier" in name else prefix) + name: value
            for name, value in self.tensors.items()
        }

    def write(self):
        save_file(self.stored(), self.folder / "model.safetensors")

    def add_modules(self, *modules, folder=""):
        """Write modules.json. A module is its class's name, its config and perhaps its tensors."""
        entries = [{"path": folder, "type": "sentence_transformers.models.Transformer"}]
        for number, (name, config, *tensors) in enumerate(modules, 1):
            path = f"{number}_{name}"
            entries.append({"path": path, "type": f"sentence_transformers.models.{name}"})
            if config:
                write_json(self.folder / path / "config.json", config)
            if tensors:
                save_file(tensors[0], self.folder / path / "model.safetensors")
        numbered = [{"idx": i, "name": str(i), **entry} for i, entry in enumerate(entries)]
        write_json(self.folder / "modules.json", numbered)

    def _dense(self, x, name):
        return x @ self.tensors[f"{name}.weight"].T + self.tensors[f"{name}.bias"]

    def _norm(self, x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + self.epsilon)
        return x * self.tensors[f"{name}.weight"] + self.tensors[f"{name}.bias"]

    def states(self, ids, segments=0):
        tensors, ids = self.tensors, np.asarray(ids)
        steps = np.arange(len(ids))
        positions = np.cumsum(ids != 1) * (ids != 1) + 1 if self.offset else steps
        x = tensors["embeddings.word_embeddings.weight"][ids].astype(float)
        x += tensors["embeddings.position_embeddings.weight"][positions]
        if (table := tensors.get("embeddings.token_type_embeddings.weight")) is not None:
            x += table[segments]
        x, bias = self._norm(x, "embeddings.LayerNorm"), 0
        if self.kind == "mpnet":
            buckets = np.array([bucket(d) for d in range(-len(ids), len(ids))])
            rows = buckets[steps - steps[:, None] + len(ids)]
            bias = tensors["encoder.relative_attention_bias.weight"][rows].transpose(2, 0, 1)
        for number in range(LAYERS):
            *qkv, out, first_norm, up, down, second_norm = block_names(self.kind, number)
            q, k, v = (self._dense(x, name).reshape(len(ids), HEADS, -1) for name in qkv)
            weights = np.exp(np.einsum("ihd,jhd->hij", q, k) / (SIZE / HEADS) ** 0.5 + bias)
            mixed = np.einsum("hij,jhd->ihd", weights / weights.sum(2, keepdims=True), v)
            x = self._norm(x + self._dense(mixed.reshape(len(ids), SIZE), out), first_norm)
            inner = FUNCTIONS[self.act](self._dense(x, up))
            x = self._norm(x + self._dense(inner, down), second_norm)
        return x

    def logits(self, ids, segments=0):
        states = self.states(ids, segments)
        if self.head == "token":
            return self._dense(states, "classifier")
        pooler, classifier = head_names(self.kind)
        function = FUNCTIONS["relu"] if self.kind == "distilbert" else np.tanh
        return self._dense(function(self._dense(states[0], pooler)), classifier)


def assert_close(found, expected):
    assert found.dtype == np.float32
    assert found.shape == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=3e-5)
