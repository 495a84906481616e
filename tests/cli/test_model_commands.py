"""`sampan predict` and `sampan inspect`."""

import codecs
import gzip
import io
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

import sampan as paddle
from file_layout import VERSION_1
from sampan import cli
from small_models import bag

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
        (
            "a.gz",
            gzip.compress("One!\none, zwö\n".encode("cp1252"), mtime=0),
            ["--encoding=cp1252"],
        ),
        ("a.txt", "Notes\nOne!\none, zwö".encode(), ["--skip-lines", "1"]),
        ("a.txt", "Films\n\nid\treview\n1\tOne!\n2\tone, zwö\n\t\n\t\n".encode(), []),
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


@pytest.mark.parametrize(("output", "delimiter"), [("out.csv", ","), ("out.tsv", "\t")])
@pytest.mark.parametrize(
    ("name", "encoding", "options", "marked"),
    [
        ("a.csv", "utf-8", [], False),
        ("a.csv", "utf-8", ["--encoding=UTF8"], False),
        ("a.csv", "utf-8", ["--encoding=utf-8-sig"], True),
        ("a.csv", "utf-8-sig", [], True),
        ("a.csv.gz", "utf-8-sig", [], True),
        ("-", "utf-8-sig", [], True),
        ("a.csv", "utf-16", [], True),
        ("a.csv", "cp1252", ["--encoding=cp1252"], True),
    ],
)
def test_results_have_a_byte_order_mark_unless_the_input_is_plain_utf_8(
    name, encoding, options, marked, output, delimiter, monkeypatch
):
    data = "id,review\n1,zwö\n".encode(encoding)
    if name == "-":
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    else:
        Path(name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    assert cli.main(["predict", "model", name, *options, "--output", output]) == 0
    assert Path(output).read_bytes().startswith(codecs.BOM_UTF8 * marked + b"review")
    assert pd.read_csv(output, sep=delimiter)["review"].tolist() == ["zwö"]
    assert list(paddle.reader.table(output, ["review"])()) == [("zwö",)]


def test_an_empty_cell_keeps_its_line(capsys):
    Path("a.csv").write_text("id,review\n1,\n2,One!\n")
    assert cli.main(["predict", "model", "a.csv"]) == 0
    assert capsys.readouterr().out == "\t\t\nsome\t0.646\tOne!\n"


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.csv", 'review\none\n""\nreview\n', ["one", "", "review"]),
        ("a.csv", "id,review\n1,one\n,\nid,review\n,\n", ["one", "", "review"]),
        ("a.txt", "Read,\xa0review,\xa0rate\nlast\n", ["Read, review, rate", "last"]),
        ("a.jsonl", '{"id": 1}\n{"review": null}\n{"review": "one"}\n', ["", "", "one"]),
        ("a.txt", "Good\nRead, review, rate\nlast\n", ["Good", "Read, review, rate", "last"]),
        ("a.txt", "Read, review, rate\nlast\n", ["Read, review, rate", "last"]),
        ("a.txt", "Good\nRead, review, rate\n", ["Good", "Read, review, rate"]),
        ("a.txt", '=1+1\n@a\n-a\n"=1"\n-1\na=1\n', ["'=1+1", "'@a", "'-a", '\'"=1"', "-1", "a=1"]),
    ],
)
def test_predict_gives_a_line_of_plain_text_for_every_row(name, content, texts, capsys):
    Path(name).write_bytes(content.encode())
    assert cli.main(["predict", "model", name]) == 0
    assert [line.split("\t")[2] for line in capsys.readouterr().out.splitlines()] == texts


@pytest.mark.parametrize(
    ("model", "name", "data", "message"),
    [
        ("model", "a.csv", b"id,body\n1,one\n", "no column 'review'; the columns are 'id', 'body'"),
        ("model", "a.csv", b",type,body\n0,review,one\n1,review,two\n", "line 1: no column"),
        ("model", "a.csv", b"id,review\n1,one,two\n", "if each line is a text, pass --lines"),
        ("model", "a.txt", b"Read, review, rate\nOne, two, three\n", "pass --lines, or --text"),
        ("model", "a.txt", b"one\nzw\xf6\n", "line 2: has bytes that are not UTF-8"),
        ("model", "a.txt", b"\n \n", "holds no text"),
        ("model", "a.txt", b"one two three four five six seven\0 eight", "binary data"),
        ("a.txt", "a.txt", b"one two three", "not a Sampan model"),
        (str(VERSION_1 / "model.sampan"), "a.txt", b"one", "holds a model that is no task's"),
    ],
    ids=[
        "column",
        "row",
        "width",
        "doubt",
        "encoding",
        "blank",
        "binary",
        "no model",
        "another model",
    ],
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


def test_predict_splits_words_as_the_model_s_demo_did(capsys):
    Path("a.txt").write_text("one\none\u2122\nonetm\n", encoding="utf-8")
    parts, scores = bag(), {}
    for tokenizer in (1, 2, 3):
        names = {"words": ["<unk>", "one"], "classes": ["=a", "=b"], "tokenizer": tokenizer}
        paddle.Model(parts.scores, parts.parameters, names).save("model")
        assert cli.main(["predict", "model", "a.txt"]) == (tokenizer == 3)
        scores[tokenizer] = [line.split("\t")[:2] for line in capsys.readouterr().out.splitlines()]
    assert scores[1][1] == scores[1][2]
    assert scores[2][1] != scores[2][2]
    assert scores[2][0][0].startswith("'=")


def test_a_command_does_not_overwrite_its_input(capsys):
    shutil.copy("model", "model.svg")
    assert cli.main(["inspect", "model.svg", "--diagram", "./model.svg"]) == 1
    Path("conf.py").write_text("precious")
    assert cli.main(["make_diagram", "conf.py", "conf.py"]) == 1
    flags = ["--config_file=conf.py", "--model_dir=.", "--model_file=conf.py"]
    assert cli.main(["merge_model", *flags]) == 1
    assert capsys.readouterr().err.count("would overwrite the input") == 3
    assert Path("model.svg").read_bytes() == Path("model").read_bytes()
