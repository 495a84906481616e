"""The `sampan` command and its demo, on a generated data.noun."""

import functools
import hashlib
import http.server
import random
import re
import subprocess
import sys
import tarfile
import threading

import pooch
import pytest

import sampan as paddle
from file_layout import VERSION_1
from sampan import cli
from sampan.cli import _wordnet

CUES = {"animal": "furry", "food": "tasty", "plant": "leafy", "time": "hourly"}
LICENCE = "  1 These lines stand for the licence.  \n  2   \n"


def make_definitions(per_class):
    """Filler words around the one word that gives the class away."""
    rng = random.Random(0)
    definitions = []
    for name, cue in CUES.items():
        for _ in range(per_class):
            words = [f"filler{rng.randrange(20)}" for _ in range(rng.randrange(5))]
            words.insert(rng.randint(0, len(words)), cue)
            definitions.append((" ".join(words), _wordnet.CLASSES.index(name)))
    return definitions


def noun_text(definitions):
    return LICENCE + "".join(
        f"{offset:08} {label + 3:02} n 01 thing 0 001 @ 00000000 n 0000 | {text}  \n"
        for offset, (text, label) in enumerate(definitions)
    )


FEW = make_definitions(10)
TEXT = noun_text(FEW)


@pytest.fixture
def nouns(tmp_path, monkeypatch):
    """A data.noun in a scratch folder, which is also the working directory."""
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "data.noun"
    path.write_text(TEXT)
    return path


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(TEXT.encode(), id="clean"),
        pytest.param(TEXT.encode("utf-8-sig"), id="bom"),
        pytest.param(TEXT.encode("utf-16"), id="utf-16"),
        pytest.param(("\ufeff" + TEXT).encode("utf-16-be"), id="big-endian utf-16"),
        pytest.param(TEXT.replace("\n", "\r\n").encode(), id="crlf"),
        pytest.param(TEXT.replace("\n", "\r").encode(), id="cr"),
        pytest.param(TEXT.replace("\n", "\n\n \t").encode(), id="blank lines and indents"),
        pytest.param(TEXT.removeprefix(LICENCE).rstrip().encode(), id="bare"),
    ],
)
def test_every_way_of_saving_the_file_reads_alike(nouns, data):
    nouns.write_bytes(data)
    assert _wordnet.load(nouns) == FEW


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (b"word,class", "got 'word,class'"),
        (b"00000001 05 n 01 cut_short 0 00", "expected an entry"),
        (b"00000001 05 n 01 cat 0 000 | ", "expected an entry"),
        (b"00000001 29 v 01 breathe 0 000 | draw air", "expected an entry"),
        (b"00000001 05 n 01 a 0 000 | two 00000002 05 n 01 b 0 000 | lines", "expected an entry"),
        (b"00000001 02 n 01 cat 0 000 | a pet", "class 02"),
        (b"00000001 29 n 01 cat 0 000 | a pet", "class 29"),
        (b"\x1f\x8b\x08", "not UTF-8"),
    ],
)
def test_a_bad_line_is_named(nouns, line, complaint):
    nouns.write_bytes(TEXT.encode() + line)
    with pytest.raises(paddle.FormatError, match=rf"data\.noun, line 43: .*{complaint}"):
        _wordnet.load(nouns)


@pytest.mark.parametrize("count", [0, 9])
def test_too_few_definitions_are_refused(nouns, count):
    nouns.write_text(noun_text(FEW[:count]))
    with pytest.raises(paddle.FormatError, match=f"found {count} noun definitions"):
        _wordnet.load(nouns)


def test_a_huge_file_is_refused(nouns, monkeypatch):
    monkeypatch.setattr(_wordnet, "MAX_BYTES", 100)
    with pytest.raises(paddle.FormatError, match="over 100 bytes"):
        _wordnet.load(nouns)


def test_a_folder_stands_for_its_file(nouns):
    assert _wordnet.load(nouns.parent) == FEW


@pytest.fixture
def served(nouns, tmp_path, monkeypatch):
    """The archive that a loopback server offers to a machine without WordNet."""
    path = tmp_path / "wordnet.tar.gz"
    with tarfile.open(path, "w:gz") as archive:
        archive.add(nouns, "dict/data.noun")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
        monkeypatch.setattr(_wordnet, "INSTALLED", tmp_path / "absent")
        monkeypatch.setattr(_wordnet, "URL", f"http://127.0.0.1:{server.server_port}/{path.name}")
        monkeypatch.setattr(_wordnet, "SHA256", hashlib.sha256(path.read_bytes()).hexdigest())
        yield path
        server.shutdown()
        thread.join()


def test_the_download_happens_once(served):
    assert _wordnet.load() == FEW
    served.unlink()
    assert _wordnet.load() == FEW


def test_the_installed_file_comes_before_a_download(served, nouns, monkeypatch):
    nouns.write_text(noun_text(FEW[:12]))
    monkeypatch.setattr(_wordnet, "INSTALLED", nouns)
    assert _wordnet.load() == FEW[:12]


def test_a_damaged_download_is_not_kept(served, tmp_path):
    served.write_bytes(served.read_bytes()[:-1])
    with pytest.raises(paddle.FormatError, match="wrong SHA-256"):
        _wordnet.load()
    assert not list((tmp_path / "cache").iterdir())


def test_a_failed_download_names_the_alternatives(served):
    served.unlink()
    with pytest.raises(OSError, match=r"404.*wordnet-base.*--wordnet"):
        _wordnet.load()


def run_demo(*options):
    return cli.main(["demo", "--wordnet", "data.noun", *options])


def test_the_demo_learns_and_saves_a_usable_model(nouns, tmp_path, capsys):
    nouns.write_text(noun_text(make_definitions(250)))
    assert run_demo("--passes", "8") == 0
    printed = capsys.readouterr().out
    accuracy, baseline = re.search(r"Held-out accuracy: (.+)% .*: (.+)%", printed).groups()
    assert float(accuracy) > 95
    assert float(baseline) == 25

    (tmp_path / "new.txt").write_text("\n".join(CUES.values()))
    assert cli.main(["predict", "sampan-demo.sampan", "new.txt"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == list(CUES)


def test_two_runs_save_the_same_bytes(nouns, tmp_path):
    assert run_demo("--output", "first") == run_demo("--output", "second") == 0
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_a_limit_keeps_every_class(nouns, tmp_path, capsys):
    assert run_demo("--limit", "20") == 0
    assert "18 definitions to learn from, 2 held out" in capsys.readouterr().out
    assert paddle.tasks.load(tmp_path / "sampan-demo.sampan").classes_.tolist() == list(CUES)


def test_accents_do_not_stop_a_run_in_an_ascii_terminal(nouns, monkeypatch):
    nouns.write_bytes(TEXT.replace("furry", "f\xfcrry").encode())
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    printed = subprocess.check_output([sys.executable, "-m", "sampan", "demo", "--wordnet", nouns])
    assert rb"f\xfcrry" in printed


def test_an_earlier_model_is_kept(nouns, tmp_path, capsys):
    path, saved = tmp_path / "sampan-demo.sampan", []
    for passes in "1123":
        assert run_demo("--passes", passes) == 0
        saved.append(path.read_bytes())
    assert capsys.readouterr().out.count("The model that was there is now sampan-demo.") == 2
    path.chmod(0o444)
    assert run_demo() == 1
    assert "write-protected" in capsys.readouterr().err
    assert {file.name: file.read_bytes() for file in tmp_path.glob("*.sampan")} == {
        "sampan-demo.1.sampan": saved[0],
        "sampan-demo.2.sampan": saved[2],
        "sampan-demo.sampan": saved[3],
    }


def test_an_interrupted_run_leaves_the_old_model(nouns, tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(paddle.tasks.TextClassifier, "fit", interrupt)
    old = (VERSION_1 / "demo.sampan").read_bytes()
    (tmp_path / "sampan-demo.sampan").write_bytes(old)
    assert run_demo() == 130
    assert (tmp_path / "sampan-demo.sampan").read_bytes() == old
    assert {path.name for path in tmp_path.iterdir()} == {"data.noun", "sampan-demo.sampan"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--wordnet", "absent"], "absent: No such file or directory"),
        (["--wordnet", "empty"], "empty: found 0 noun definitions, expected at least 10"),
        (["--output", "absent/model"], "absent/model: No such file or directory"),
        (["--output", "."], ".: Not a regular file"),
        (
            ["--output", "data.noun"],
            "data.noun exists and is not a model; name another with --output",
        ),
    ],
)
def test_a_failure_is_one_line_and_comes_before_training(nouns, capsys, options, message):
    nouns.with_name("empty").touch()
    assert run_demo(*options) == 1
    printed = capsys.readouterr()
    assert printed.err == f"sampan demo: {message}\n"
    assert "Trained" not in printed.out


@pytest.mark.parametrize("option", ["--passes=0", "--passes=two", "--limit=9", "--limit=-1"])
def test_a_bad_number_is_refused(option, capsys):
    with pytest.raises(SystemExit, match="2"):
        run_demo(option)
    assert "expected a whole number of at least" in capsys.readouterr().err


def test_no_command_lists_the_commands(capsys):
    assert cli.main([]) == 2
    assert "Train a text classifier" in capsys.readouterr().err


def test_the_package_runs_as_a_program():
    printed = subprocess.check_output([sys.executable, "-m", "sampan", "--version"], text=True)
    assert printed == f"sampan {paddle.__version__}\n"
