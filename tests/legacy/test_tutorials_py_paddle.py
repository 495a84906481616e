"""Python 2 programs that use `py_paddle` and `paddle.utils` as the classic tutorials did."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import classic_runs
import numpy as np
import pytest

PROGRAMS = Path(__file__).with_name("py_paddle_programs")
EXAMPLES = Path(__file__).parents[2] / "examples" / "v1"


@pytest.fixture(autouse=True)
def _work_in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    return classic_runs.run(Path(), *arguments).stdout.splitlines()


def run_program(name):
    shutil.copytree(PROGRAMS / name, ".", dirs_exist_ok=True)
    return run("run.sh")


def test_quick_start_trains_and_predicts():
    assert run_program("quick_start") == ["[1, 0, 1] (3, 2) None"]
    log = Path("train.log").read_text()
    assert " Batch=2 samples=32 AvgCost=" in log
    assert re.findall(r"Pass=(\d) Batch=4 samples=50 ", log) == ["0", "1", "2"]
    errors = re.findall(
        r"Test samples=20 cost=\S+ Eval: classification_error_evaluator=(\S+) ", log
    )
    assert errors[2:] == ["0"]


def test_images_are_packed_learned_plotted_and_classified():
    assert run_program("images") == [
        "pictures/batches [('blue', 0), ('red', 1)]",
        "10 crops say 0",
        "10 crops say 1",
    ]
    assert Path("curve.png").read_bytes().startswith(b"\x89PNG")


def test_resnet_features_are_the_same_from_the_test_job_and_from_python():
    assert run_program("resnet") == ["0.png 1.000", "1.png 1.000"]
    lines = Path("features/rank-00000").read_text().replace(";", " ").splitlines()
    from_python = np.loadtxt("features.txt")
    assert from_python.shape == (2, 2 * 4 * 6 * 6)
    np.testing.assert_allclose(np.loadtxt(lines), from_python, rtol=1e-4, atol=1e-5)
    assert "_block_conv.w0" in Path("net.dot").read_text()


def test_a_recommender_answers_questions_in_derived_order():
    assert run_program("recommender") == ["film? user? 4 stars", "film? user? 1 stars", "film? 1"]


def test_a_gan_learns_through_static_parameters_and_a_vae_through_arithmetic():
    judge_stayed_frozen, mean, vae_costs = run_program("gan")
    assert judge_stayed_frozen == "True"
    assert float(mean) == pytest.approx(1.5, abs=0.4)
    before, after = map(float, vae_costs.split())
    assert after < before / 5
    assert Path("saved/pass-00000/_gen_bn.w1").exists()


def test_the_regression_example_finds_its_line():
    w, b = map(float, re.findall(r"= ([\d.]+)", run(EXAMPLES / "regression" / "run.sh")[-1]))
    assert (w, b) == pytest.approx((2, 0.3), abs=0.01)


def test_the_text_examples_learn(monkeypatch):
    text = EXAMPLES / "text"
    subprocess.run([sys.executable, text / "prepare.py", "--quick"], check=True, timeout=600)
    *_, error = run(text / "run.sh", "lstm", "5", "8")[-1].split()
    assert float(error) < 0.1

    monkeypatch.setenv("PYTHONPATH", str(text), prepend=os.pathsep)
    flags = ["train", f"--config={text / 'config.py'}", "--num_passes=10", "--saving_period=99"]
    others = [[*flags, f"--config_args=model={model},size=8"] for model in ("lr", "emb", "cnn")]
    log = classic_runs.run(
        Path(), "-c", f"import sampan.cli\nfor line in {others}: sampan.cli.main(line)"
    ).stderr
    errors = re.findall(r"Pass=9 .*\n.* Test .*_evaluator=(\S+)", log)
    assert [float(error) < 0.1 for error in errors] == [True] * 3, log
