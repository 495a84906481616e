"""`sampan predict` and `sampan inspect`."""

import gzip
import io
import shutil
import sys
from pathlib import Path

import pytest
from file_layout import VERSION_1
from small_models import bag

import sampan as paddle
from sampan import cli

EXPECTED = "some\t0.646\tOne!\nsome\t0.858\tone, zwö\n"


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parts = bag()
    names = {"words": ["<unk>", "one", "zwö"], "classes": ["some", "none"], "text_column": "review"}
    paddle.Model(parts.scores, parts.parameters, names).save("model")


@pytest.mark.parametrize(
    ("name", "data", "options"),
    [
        ("a.txt", "One!\none, zwö".encode(), []),
        ("a.txt", "\r\n One!\r\n\r\none,\tzwo\u0308\r\n".encode("utf-16"), []),
        ("a.gz", gzip.compress("One!\none, zwö\n".encode("cp1252")), []),
        ("a.csv", "One!\none, zwö".encode(), ["--lines"]),
        ("a.csv", 'id,review\n1,One!\n2,"one, zwö"\n'.encode(), []),
        ("a.txt", "id;Review\n1;One!\n2;one, zwö\n".encode(), []),
        ("a", "body\tid\nOne!\t1\none, zwö\t2\n".encode(), ["--text", "body"]),
        ("-", '{"review": "One!"}\n{"review": "one, zwö"}\n'.encode(), []),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_predict_reads_lines_and_tables(name, data, options, capsys, monkeypatch):
    if name == "-":
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    else:
        Path(name).write_bytes(data)
    assert cli.main(["predict", "model", name, *options]) == 0
    assert capsys.readouterr().out == EXPECTED


def test_an_empty_cell_keeps_its_line(capsys):
    Path("a.csv").write_text("id,review\n1,\n2,One!\n")
    assert cli.main(["predict", "model", "a.csv"]) == 0
    assert capsys.readouterr().out == "\t\t\nsome\t0.646\tOne!\n"


@pytest.mark.parametrize(
    ("model", "name", "data", "message"),
    [
        ("model", "a.csv", b"id,body\n1,one\n", "no column 'review'; the columns are 'id', 'body'"),
        ("model", "a.txt", b"\n \n", "holds no text"),
        ("model", "a.txt", b"one two three four five six seven\0 eight", "binary data"),
        ("a.txt", "a.txt", b"one two three", "not a Sampan model"),
        (str(VERSION_1 / "model.sampan"), "a.txt", b"one", "lacks the lists 'words' and 'classes'"),
    ],
    ids=["column", "blank", "binary", "no model", "another model"],
)
def test_predict_fails_in_one_line(model, name, data, message, capsys):
    Path(name).write_bytes(data)
    assert cli.main(["predict", model, name]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize(
    ("kind", "shown"),
    [
        ("model", ["input words: integer_value_sequence(5)", "metadata classes: ['no', '是']"]),
        ("checkpoint", ["optimizer lazy adam, 0 passes done", "classification_cost"]),
        ("parameters", ["_scores.w0", "(5, 2)"]),
    ],
)
def test_inspect(kind, shown, capsys):
    shutil.copy(VERSION_1 / f"{kind}.sampan", "file")
    assert cli.main(["inspect", "file"]) == 0
    printed = capsys.readouterr().out
    assert all(part in printed for part in [*shown, "16 parameters in 3 arrays"]), printed
    status = cli.main(["inspect", "file", "--diagram", "file.dot"])
    assert (status, Path("file.dot").exists()) == (
        (1, False) if kind == "parameters" else (0, True)
    )


def test_a_demo_model_of_version_1_predicts_as_it_did(capsys):
    """Its words were made by a tokenizer that spelled out signs such as the trade mark."""
    recorded = (VERSION_1 / "demo_predictions.tsv").read_text(encoding="utf-8")
    texts = [line.split("\t")[2] for line in recorded.splitlines()]
    Path("a.txt").write_text("\n".join(texts), encoding="utf-8")
    assert cli.main(["predict", str(VERSION_1 / "demo.sampan"), "a.txt"]) == 0
    assert capsys.readouterr().out == recorded
