"""The encoder benchmark's models, seeded texts and clock, which are the same for every system."""

import os
import random
import tarfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

THREADS = 2
BATCH = 32  # in fine-tuning
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"

Workload = dict[str, Any]
Text = str | tuple[str, str]

INFERENCE: dict[str, Workload] = {
    "embed-sentences": {"model": MINILM, "task": "embed", "texts": "sentences", "count": 512},
    "embed-documents": {"model": MINILM, "task": "embed", "texts": "reviews", "count": 64},
    "embed-query": {"model": MINILM, "task": "embed", "texts": "queries", "count": 100},
    "rerank": {"model": RERANKER, "task": "score", "texts": "pairs", "count": 32},
    "classify-base": {"model": SST2, "task": "score", "texts": "sentences", "count": 128},
}
WORKLOADS: dict[str, Workload] = {
    name + suffix: {**w, "precision": precision}
    for name, w in INFERENCE.items()
    for suffix, precision in (("", "float32"), ("-int8", "int8"))
} | {
    "fine-tune": {
        "model": MINILM,
        "task": "fit",
        "texts": "sentences",
        "count": 16 * BATCH,
        "precision": "float32",
    }
}


def data_file(name: str) -> Path:
    path = Path(os.environ.get("SAMPAN_DATA", ""), name)
    if not path.is_file():
        raise SystemExit(f"set SAMPAN_DATA to a folder that holds {name}")
    return path


def polarity_sentences() -> list[tuple[str, int]]:
    with zipfile.ZipFile(data_file("rt_polarity/sentence_polarity.zip")) as archive:
        files = [
            archive.read(f"sentence_polarity/rt-polarity.{name}").decode()
            for name in ("neg", "pos")
        ]
    return [
        (line.strip(), label)
        for label, file in enumerate(files)
        for line in file.strip().split("\n")
    ]


def labelled_sentences() -> list[tuple[str, int]]:
    rows = polarity_sentences()
    random.Random(0).shuffle(rows)
    return rows


def reviews() -> list[str]:
    with tarfile.open(data_file("imdb/aclImdb-subset.tar.gz")) as archive:
        rows = sorted(
            archive.extractfile(m).read().decode()
            for m in archive
            if m.isfile() and "/test/" in m.name
        )
    random.Random(0).shuffle(rows)
    return [row.replace("<br />", " ") for row in rows]


def corpus(kind: str) -> list[Text]:
    """Return every text of a kind. A workload takes the first ones; calibration takes the last."""
    if kind == "reviews":
        return reviews()
    if kind == "pairs":  # passages of 15 to 240 words, log-uniform
        rng, query = random.Random(0), "which films have a good story but weak acting?"
        return [(query, " ".join(row.split()[: int(15 * 16 ** rng.random())])) for row in reviews()]
    return [
        text
        for text, _ in labelled_sentences()
        if kind == "sentences" or 4 <= len(text.split()) <= 12
    ]


def texts(w: Workload) -> list[Text]:
    return corpus(w["texts"])[: w["count"]]


def calls(w: Workload) -> list[list[Text]]:
    """Return the argument of each call: queries come one at a time, and the rest all at once."""
    return [[text] for text in texts(w)] if w["texts"] == "queries" else [texts(w)]


def clock(
    infer: Callable, arguments: list[list[Text]], least: float = 0
) -> tuple[float, list[list[float]]]:
    """Repeat all the calls for `least` seconds. Return the best time and a row for each text."""
    times: list[float] = []
    while not times or sum(times) < least:
        start = time.perf_counter()
        results = [infer(argument) for argument in arguments]
        times.append(time.perf_counter() - start)
    return min(times), [row for result in results for row in result.tolist()]


def clock_fit(fit: Callable, w: Workload) -> tuple[float, None]:
    """Time one whole fit, loading included, after a small one."""
    sentences, labels = map(list, zip(*labelled_sentences()[: w["count"]], strict=True))
    fit(sentences[:BATCH], labels[:BATCH])
    start = time.perf_counter()
    fit(sentences, labels)
    return time.perf_counter() - start, None
