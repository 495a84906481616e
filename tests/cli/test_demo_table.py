"""`sampan demo FILE`."""

import argparse
import json
import re
from pathlib import Path

import pytest

from sampan import cli, tasks
from sampan.cli import _fit_texts, demo

HEADER = "Review,Verdict\n"
BODY = "".join(f"film {i} is 好,good\nfilm {i} is dull,bad\n" for i in range(20))
OPTIONS = ["demo", "my.csv", "--text", "review", "--label", "verdict"]


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my.csv").write_bytes((HEADER + BODY).encode())


def load(content, *options, encoding="utf-8"):
    Path("my.csv").write_bytes(content.encode(encoding))
    parser = argparse.ArgumentParser()
    demo.add_arguments(parser)
    rows = demo.load(parser.parse_args([*OPTIONS[1:], *options]))
    return rows, sorted({label for _, label in rows})


def test_the_demo_learns_a_small_table(capsys):
    assert cli.main(OPTIONS) == 0
    assert "Held-out accuracy: 100.0%" in capsys.readouterr().out
    classifier = tasks.load("sampan-demo.sampan")
    assert classifier.predict(["好", "dull"]).tolist() == ["good", "bad"]


def test_alternating_classes_are_both_held_out():
    rows, _ = load(HEADER + BODY * 5)
    assert {label for _, label in rows[::10]} == {"bad", "good"}


def test_untidy_labels_and_empty_cells_are_reported(capsys):
    clean = load(HEADER + BODY)
    untidy = BODY.replace("good", " Good. ", 1) + "no label,\n,bad\n"
    assert load(HEADER + untidy, "--encoding", "gbk", encoding="gbk") == clean
    printed = capsys.readouterr().out
    assert "no text or no label: 2" in printed
    assert "Counted as one class: 'good', 'Good.'" in printed


def test_labels_may_be_numbers():
    labels = [0, 0, 1, 1, 1.0, None, float("nan")] * 2
    rows, classes = load("\n".join(json.dumps({"review": "a", "verdict": v}) for v in labels))
    assert (len(rows), classes) == (10, [0, 1])


def test_a_limit_samples_the_whole_table(monkeypatch):
    monkeypatch.setattr(_fit_texts, "MAX_ROWS", 30)
    content = HEADER + "a,first\n" * 50 + "b,last\n" * 50
    rows, classes = load(content, "--limit", "20")
    assert (len(rows), classes) == (20, ["first", "last"])
    with pytest.raises(ValueError, match="over 30 rows; take fewer with --limit"):
        load(content)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (BODY, ["--text", "body"], "my.csv, line 1: no column 'body'; .* 'Review', 'Verdict'"),
        (BODY, ["--text", "verdict", "--label", "review"], "40 different values in 40 rows"),
        (BODY, ["--text", "Verdict"], "are both"),
        (BODY, ["--output", "my.csv"], "would overwrite the table"),
        (BODY, ["--wordnet", "x"], "not both"),
        (BODY + '"open,good', [], "line 42: .*--unquoted"),
        ("a,good\n" * 10, [], "needs a column of 2 to 5 classes"),
        ("a,good\n", [], "found 1 rows"),
    ],
)
def test_a_failure_is_one_line(capsys, content, options, message):
    Path("my.csv").write_bytes((HEADER + content).encode())
    assert cli.main([*OPTIONS, *options]) == 1
    assert re.fullmatch(f"sampan demo: .*{message}.*\n", capsys.readouterr().err)


def test_columns_without_a_file_are_refused(capsys):
    assert cli.main(["demo", "--text", "review"]) == 1
    assert "name the table" in capsys.readouterr().err


def test_the_cures_are_given_as_flags_that_work(capsys):
    content = "Films, by me\n" + HEADER + BODY + "Total,40\n"
    Path("my.csv").write_bytes(content.encode("gbk"))
    for options, cure in (
        ([], "name its encoding with --encoding (often cp1252, or gbk for Chinese)\n"),
        (["--encoding", "gbk"], "pass --skip-lines 1\n"),
    ):
        assert cli.main([*OPTIONS, *options]) == 1
        assert capsys.readouterr().err.endswith(cure)
    assert load(content, "--skip-lines", "1,43") == load(HEADER + BODY)
    with pytest.raises(ValueError, match="--skip-lines 42 to skip it, or --skip-lines none to"):
        load(HEADER + BODY + "Total,40\n")
    assert "40" in load(HEADER + BODY + "Total,40\n", "--skip-lines", "none")[1]


def test_labels_that_only_look_alike_stay_apart():
    assert len(load(HEADER + "a,10\xb3\nb,103\n" * 5)[1]) == 2


def test_escape_codes_do_not_reach_the_terminal(capsys):
    Path("my.csv").write_text(HEADER + "\x1b[31mred,\x1b[2Jx\nplain\x07,\x1b]0;y\n" * 20)
    assert cli.main([*OPTIONS, "--passes", "1", "--output", "\x1b[1m"]) == 0
    assert cli.main(["demo", "\x1b[2J.csv"]) == 1
    printed = "".join(capsys.readouterr())
    assert "\\x1b[2J" in printed
    assert printed.replace("\n", "").isprintable()
