"""Python 2 programs in the manner of the classic demos, each run through its shell script."""

import re
import shutil
import socket
from pathlib import Path

import numpy as np
import pytest

from legacy.classic_runs import run

PROGRAMS = Path(__file__).parent / "tutorials"


def ran(name, tmp_path):
    folder = shutil.copytree(PROGRAMS / name, tmp_path / name)
    run(folder, "run.sh")
    return folder


def lines(path):
    return path.read_text(encoding="utf-8").splitlines()


def values(path):
    return np.fromfile(path, np.float32, offset=16)


def figures(log, pattern):
    return [float(text) for text in re.findall(pattern, log.read_text(encoding="utf-8"))]


def test_regression(tmp_path):
    w, b = map(float, (ran("regression", tmp_path) / "fitted.txt").read_text().split())
    assert (w, b) == pytest.approx((2, 0.3), abs=0.01)


@pytest.fixture(scope="module")
def quick_start(tmp_path_factory):
    return ran("quick_start", tmp_path_factory.mktemp("tutorial"))


def test_quick_start(quick_start):
    assert sorted(lines(quick_start / "readings.txt")[:3]) == ["test.txt", "train.txt"]  # cached
    rows = [re.fullmatch(r"(\d);(\S+) (\S+);", row) for row in lines(quick_start / "result.txt")]
    assert [int(row[1]) for row in rows] == [0, 1] * 5
    for row in rows:
        assert float(row[2 + int(row[1])]) > 0.7
        assert float(row[2]) + float(row[3]) == pytest.approx(1, abs=1e-5)


def two_free_ports():
    while True:
        with socket.socket() as first, socket.socket() as second:
            first.bind(("127.0.0.1", 0))
            port = first.getsockname()[1]
            try:
                second.bind(("127.0.0.1", port + 1))
            except (OSError, OverflowError):
                continue
            return port


def test_quick_start_through_a_server_equals_local_training(quick_start, tmp_path):
    folder = shutil.copytree(quick_start, tmp_path / "cluster")
    run(folder, "cluster.sh", two_free_ports())
    assert "serving on" in (folder / "pserver.log").read_text()
    for name in ("___fc_layer_0__.w0", "___fc_layer_0__.wbias"):
        served, local = (
            values(folder / d / "pass-00003" / name) for d in ("cluster_output", "output")
        )
        np.testing.assert_allclose(served, local, rtol=1e-4, atol=1e-6)


def test_semantic_roles(tmp_path):
    folder = ran("roles", tmp_path)
    log = folder / "train.log"
    # A batch fills until it holds 48 words, which takes ten sentences of five.
    assert figures(log, r"\] +Batch=1 samples=(\d+)") == [50] * 6
    costs = figures(log, r"Pass=\d+ Batch=4 samples=200 AvgCost=(\S+)")
    errors = figures(log, r"Pass=.*__sum_evaluator_0__=(\S+)")
    assert costs[-1] < 0.7 * costs[0]
    assert errors[-1] < errors[0]
    final = folder / "output/pass-00005"
    np.testing.assert_allclose(values(final / "emb"), values(folder / "given/emb"), rtol=1e-6)
    moved = np.abs(values(final / "crfw") - values(folder / "output/pass-00000/crfw")).max()
    assert 0 < moved < 0.02


def test_sentiment(tmp_path):
    folder = ran("sentiment", tmp_path)
    best, cost, error, passes = (folder / "best.txt").read_text().split()
    assert (best, passes, float(error)) == ("./models/pass-00002", "3", 0)
    tested = figures(folder / "test.log", r"Pass=0 samples=20 AvgCost=(\S+)")
    assert tested == [pytest.approx(float(cost), rel=1e-4)]


def test_embeddings_and_translation(tmp_path):
    folder = ran("translation", tmp_path)
    published = np.loadtxt(folder / "published.txt", delimiter=",", skiprows=1, dtype=np.float32)
    given = values(folder / "given/_source_language_embedding").reshape(6, 8)
    np.testing.assert_array_equal(given, published[[0, 1, 2, 4, 5, 7]])
    # No source holds the first three words, so their rows are still the given ones.
    trained = values(folder / "model/pass-00012/_source_language_embedding").reshape(6, 8)
    assert [bool(same) for same in (trained == given).all(axis=1)] == [True] * 3 + [False] * 3

    generated = lines(folder / "generated.txt")
    assert (generated[0::5], generated[4::5]) == (["70", "71"], ["", ""])
    for first, expected in ((1, " 二 一 <e>"), (6, " 一 三 <e>")):
        ranks, scores, texts = zip(*(row.split("\t") for row in generated[first:][:3]), strict=True)
        assert (ranks, texts[0]) == (("0", "1", "2"), expected)
        assert 0 > float(scores[0]) > float(scores[1]) >= float(scores[2])


def test_sequence_tagging(tmp_path):
    last = [line for line in lines(ran("tagging", tmp_path) / "train.log") if " Test " in line][-1]
    assert "error=0 chunk_f1=1 true_chunks=18 result_chunks=18 correct_chunks=18" in last


def test_traffic(tmp_path):
    folder = ran("traffic", tmp_path)
    labels = ", ".join(f"in_{minutes}" for minutes in range(5, 125, 5))
    assert f"The input order is [past, {labels}]" in (folder / "train.log").read_text()
    assert lines(folder / "rank-00000") == ["3;" * 24, "0;" * 24]
