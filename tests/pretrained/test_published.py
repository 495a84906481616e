"""Published models against results recorded from transformers. They are downloaded by name."""

import gc
import json
import re
from pathlib import Path

import numpy as np
import pytest

from sampan import _core
from sampan.pretrained import load

HERE = Path(__file__).parent
DOCS = HERE.parents[1] / "docs"
RECORDED = json.loads((HERE / "expected.json").read_text())
TOLERANCE = 1e-4  # of the norm, or of 1 for a row that is shorter than that

pytestmark = pytest.mark.published


@pytest.mark.parametrize("name", RECORDED["models"])
def test_results_alone_and_together(name):
    model = RECORDED["models"][name]
    inputs = [one if isinstance(one, str) else tuple(one) for one in RECORDED[model["inputs"]]]
    infer = getattr(load(name, precision="float32"), model["call"])
    together = infer(inputs)
    assert (together.dtype, together.shape) == (np.float32, (len(inputs), model["width"]))
    for text, found, row in zip(inputs, together, model["rows"], strict=True):
        np.testing.assert_array_equal(infer([text]), [found])
        np.testing.assert_allclose(
            [np.linalg.norm(found), *found[: len(row["first"])]],
            [row["norm"], *row["first"]],
            rtol=0,
            atol=TOLERANCE * max(row["norm"], 1),
            err_msg=f"{text!a:.50} should have {row['tokens']} tokens",
        )


def test_a_model_of_the_hub_takes_less_memory_than_its_file():
    gc.collect()
    before = _core.memory_statistics()["live_bytes"]
    encoder = load("sentence-transformers/all-MiniLM-L6-v2")
    encoder.embed(["The ferry leaves at dawn."])
    # Of the file's 91 MB, the word table is 47.
    assert _core.memory_statistics()["live_bytes"] - before < 60e6


def test_spans():
    recorded = json.loads((HERE / "expected_spans.json").read_text())
    found = load(recorded["model"]).tag(row["text"] for row in recorded["rows"])
    for spans, row in zip(found, recorded["rows"], strict=True):
        assert spans == [(*span[:3], pytest.approx(span[3], abs=1e-4)) for span in row["spans"]]


@pytest.mark.parametrize(
    "page", ["pretrained.md", "tutorials/semantic-search.md", "tutorials/fine-tuning.md"]
)
def test_a_page_runs_and_prints_what_it_says(page, tmp_path, monkeypatch, capsys):
    text = (DOCS / page).read_text(encoding="utf-8")
    program = "".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    monkeypatch.chdir(tmp_path)
    Path("passages.txt").write_text("The ferry leaves at six.\n\nRice needs water.\n")
    exec(program, {})
    promised = re.findall(r"^print\(.*\)  # (.*)", program, re.MULTILINE)
    assert capsys.readouterr().out.splitlines() == promised
