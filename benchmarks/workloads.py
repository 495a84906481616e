"""The benchmark's workloads: sizes and seeded batches, the same for every system timed."""

import json
import os

import numpy as np

LENGTHS = os.path.join(os.path.dirname(os.path.abspath(__file__)), "lengths.json")
WARM_UP = 2  # batches run before the clock starts

# `goal` is the wanted ratio of Sampan's training throughput to the fastest peer's.
WORKLOADS = {
    "lstm-short": {
        "model": "lstm",
        "goal": 2.0,
        "steps": 16,
        "batch": 64,
        "lengths": "sentences",
        "vocab": 30000,
        "embed": 128,
        "hidden": 256,
    },
    "lstm-long": {
        "model": "lstm",
        "goal": 2.5,
        "steps": 3,
        "batch": 32,
        "lengths": "reviews",
        "vocab": 30000,
        "embed": 128,
        "hidden": 256,
    },
    "lstm-fixed": {
        "model": "lstm",
        "goal": 1.4,
        "steps": 6,
        "batch": 64,
        "lengths": 100,
        "vocab": 30000,
        "embed": 128,
        "hidden": 256,
    },
    "custom-cell": {
        "model": "cell",
        "goal": 4.5,
        "steps": 30,
        "batch": 32,
        "lengths": "sentences",
        "vocab": 8000,
        "embed": 128,
        "hidden": 128,
    },
    "tagger-crf": {
        "model": "tagger",
        "goal": 5.0,
        "steps": 30,
        "batch": 32,
        "lengths": "sentences",
        "vocab": 8000,
        "embed": 64,
        "hidden": 128,
        "tags": 23,
    },
    "seq2seq": {
        "model": "seq2seq",
        "goal": 2.8,
        "steps": 10,
        "batch": 64,
        "lengths": "source",
        "vocab": 8000,
        "embed": 256,
        "hidden": 256,
    },
    "ctr-sparse": {
        "model": "ctr",
        "goal": 7.0,
        "steps": 60,
        "batch": 512,
        "ids": 26,
        "vocab": 4000000,
        "embed": 16,
        "hidden": 64,
    },
    "resnet-20": {"model": "resnet", "goal": 2.2, "steps": 6, "batch": 64, "side": 32, "width": 16},
    "mobilenet": {
        "model": "mobilenet",
        "goal": 2.2,
        "steps": 6,
        "batch": 32,
        "side": 96,
        "width": 16,
    },
}

# On a GPU the goals are others, and a Transformer of MiniLM's shape stands for fine-tuning.
GPU_GOALS = {"custom-cell": 3.0, "tagger-crf": 3.0, "seq2seq": 1.5, "ctr-sparse": 1.5}
ON_GPU = {
    name: {**w, "goal": GPU_GOALS.get(name, 0.9), "steps": 10 if name == "lstm-long" else 20}
    for name, w in WORKLOADS.items()
} | {
    "fine-tune": {
        "model": "transformer",
        "goal": 1.5,
        "steps": 20,
        "batch": 32,
        "lengths": "sentences",
        "vocab": 30522,
        "hidden": 384,
        "heads": 12,
        "layers": 6,
    }
}

# (channels as a multiple of `width`, stride) of each depthwise-separable block
MOBILENET_BLOCKS = (
    [(2, 1), (4, 2), (4, 1), (8, 2), (8, 1), (16, 2)] + [(16, 1)] * 5 + [(32, 2), (32, 1)]
)


def batches(w):
    """Return the workload's batches, each a list of sample tuples."""
    rng = np.random.RandomState(w.get("seed", 0))
    with open(LENGTHS) as f:
        corpus = json.load(f)

    def ids(n):  # log-uniform, so that frequent ids repeat as words and ad features do
        return (np.exp(rng.rand(n) * np.log(w["vocab"])).astype(np.int64) - 1).tolist()

    def sample():
        if "side" in w:
            return rng.randn(3 * w["side"] ** 2).astype(np.float32), int(rng.randint(10))
        if w["model"] == "ctr":
            return ids(w["ids"]), rng.rand(13).astype(np.float32), int(rng.randint(2))
        lengths = corpus.get(w["lengths"], [w["lengths"]])
        row = rng.randint(len(lengths))
        words = ids(lengths[row])
        if w["model"] == "tagger":
            return words, [word % w["tags"] for word in words]
        if w["model"] == "seq2seq":
            target = ids(corpus["target"][row])
            return words, [0, *target], [*target, 1]
        return words, words[-1] % 2

    return [[sample() for _ in range(w["batch"])] for _ in range(WARM_UP + w["steps"])]
