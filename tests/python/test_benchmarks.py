"""The benchmarks run. What they measure is not judged here."""

import subprocess
import sys
from pathlib import Path

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def test_the_inference_benchmark_runs():
    options = "tagger-crf --systems sampan --batches 32 --threads 1 --rounds 1 --seconds 0.01"
    command = [sys.executable, "-B", BENCHMARKS / "inference.py", *options.split()]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    assert "outputs agree" in run.stdout
