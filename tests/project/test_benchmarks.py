"""The benchmarks run, and notice wrong outputs. Their times are not judged here."""

import argparse
import importlib.util
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def inference(options):
    options = f"tagger-crf --batches 32 --threads 1 --rounds 1 --seconds 0.01 {options}"
    command = [sys.executable, "-B", BENCHMARKS / "inference.py", *options.split()]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.skipif(not importlib.util.find_spec("onnxruntime"), reason="needs ONNX Runtime")
def test_inference_agrees_with_onnx_runtime():
    run = inference("--systems sampan onnxruntime")
    assert "the outputs of onnxruntime agree with Sampan's" in run.stdout, run.stdout + run.stderr
    assert run.returncode == ("missed: " in run.stdout)


def test_one_system_is_not_said_to_agree():
    run = inference("--systems sampan")
    assert run.returncode == 0, run.stderr
    assert [line.split()[0] for line in run.stdout.splitlines()] == ["tagger-crf"]


def test_pytorch_is_not_left_out_for_lack_of_a_peer():
    run = inference("")
    assert run.returncode == 2
    assert "pytorch needs --peer" in run.stderr


def test_outputs_that_differ_are_reported(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    benchmark = importlib.import_module("inference")
    outputs = {"prepare": 1.0, "sampan": 1.0, "onnxruntime": 1.001, "pytorch": np.nan}

    def run_script(_python, _script, system, _job):
        kind = "expected" if system == "prepare" else "seen"
        np.save(tmp_path / f"net.{kind}.npy", [outputs[system]])
        return {}, 0

    monkeypatch.setattr(benchmark, "run_script", run_script)
    job = {"names": ["net"], "batches": [1], "threads": [1], "seconds": 0, "rounds": 1}
    options = argparse.Namespace(**job, systems=benchmark.SYSTEMS, peer=["python"])
    assert benchmark.measure(options, str(tmp_path))[1] == [
        "net differs by 1.0e-03 in onnxruntime",
        "net differs by nan in pytorch",
    ]


def test_a_table_and_its_chart_are_written_into_the_page(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    report, page = importlib.import_module("report"), tmp_path / "performance.md"
    monkeypatch.setattr(report, "DOCS", tmp_path)
    monkeypatch.setattr(report, "PERFORMANCE", page)
    (tmp_path / "pictures").mkdir()
    page.write_text("before\n<!-- make bench-encoders -->\nstale\n<!-- end -->\nafter\n")
    times = {"Sampan": 0.5, "PyTorch": 2.0, "OpenVINO": 1.0, "llama.cpp": 3.0}
    report.record_encoders({("embed", "int8"): times})
    row = "| `embed` | int8 | 500 | 1,000, OpenVINO | 2.00x | 3,000 |"
    assert page.read_text().splitlines()[4:] == [row, "<!-- end -->", "after"]
    assert (tmp_path / "pictures" / "encoders.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(ValueError, match="0 places for the results of make bench-inference"):
        report.record_inference({("net", 1): [1.0, 2.0, 3.0]})
