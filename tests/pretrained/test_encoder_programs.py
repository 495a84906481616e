"""The examples on tiny models, and the benchmark's copy of the recipe."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest

import sampan
from sampan.tasks import _fine_tuning
from tiny_encoders import WORDS, Tiny

ROOT = Path(__file__).parents[2]


def run(program, *arguments):
    command = [sys.executable, ROOT / "examples" / program, *arguments]
    return subprocess.check_output(command, text=True).splitlines()


def test_search_reranks_the_nearest_passages(tiny, tmp_path):
    reranker = Tiny(tmp_path / "reranker", head="sequence", labels=["relevance"]).folder
    (tmp_path / "passages").write_text("\n\n".join(WORDS))
    common = (tmp_path / "passages", "rice", "--embedder", tiny.folder, "--reranker", reranker)
    nearest = run("semantic_search.py", *common, "--candidates=1", "--top=1")
    assert [line.split()[-1] for line in nearest] == ["rice", "rice"]
    scores = sampan.pretrained.load(reranker).score([("rice", word) for word in WORDS])
    best = [WORDS[i] for i in scores[:, 0].argsort()[::-1][:3]]
    assert [line.split()[-1] for line in run("semantic_search.py", *common)[1:]] == best


def test_fine_tuning_learns(tiny, tmp_path):
    (tmp_path / "data").mkdir()
    for label in ("good", "bad"):
        (tmp_path / "data" / label).write_text(f"{label}\n{label} {label}\n" * 100)
    options = ("--encoder", tiny.folder, "--epochs=30", "--save", tmp_path / "saved")
    assert run("fine_tune.py", tmp_path / "data", *options) == ["test accuracy 1.0000"]
    assert sampan.tasks.load(tmp_path / "saved").predict(["good"]).tolist() == ["good"]


def test_pytorch_is_measured_with_the_same_recipe(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    peer = importlib.import_module("encoder_accuracy")
    assert (peer.WEIGHT_DECAY, peer.CLIP_NORM) == (
        _fine_tuning.WEIGHT_DECAY,
        _fine_tuning.CLIP_NORM,
    )
    for update in range(45):
        rate = peer.LEARNING_RATE * peer.rate_factor(update, 45)
        assert rate == pytest.approx(_fine_tuning.learning_rate(update, 45))
