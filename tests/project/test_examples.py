"""Every program in examples/ learns from the data that `--quick` generates.

A program's last line of output is "test METRIC VALUE", with a metric of `GOOD`.
"""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
PROGRAMS = sorted(path.name for path in EXAMPLES.glob("[!_]*.py"))
# These start from published weights, and have tests of their own.
for name in ("fine_tune.py", "pretrained_resnet.py", "semantic_search.py"):
    PROGRAMS.remove(name)
VARIANTS = ["ranking.py --cost rank", "word_vectors.py --cost nce"]
VARIANTS += [f"image_classifier.py --network {name}" for name in ("lenet", "resnet", "mobilenet")]

# Ranges that no untrained model reaches.
GOOD = {
    "accuracy": (0.9, 1),
    "AUC": (0.8, 1),
    "BLEU": (80, 100),
    "error": (0, 0.1),
    "F1": (0.9, 1),
    "gap": (0, 0.25),
    "NDCG": (0.9, 1),
    "perplexity": (1, 3),
    "RMSE": (0, 0.5),
}


def run(program, *arguments):
    command = [sys.executable, EXAMPLES / program, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False, timeout=300)


@pytest.mark.parametrize("program", PROGRAMS + VARIANTS)
def test_quick_mode_learns(program):
    result = run(*program.split(), "--quick")
    assert result.returncode == 0, result.stderr
    part, metric, value = result.stdout.splitlines()[-1].split()
    low, high = GOOD[metric]
    assert part == "test"
    assert low <= float(value) <= high, result.stdout
