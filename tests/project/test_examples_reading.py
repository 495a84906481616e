"""The examples read files as users have them, and refuse the rest with one clear line."""

import gzip
import importlib
import lzma
import re
import runpy
import sys
import tarfile
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

import sampan

ROOT = Path(__file__).parents[2]


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    return importlib.import_module


def at(path, encoding="utf-8"):
    return SimpleNamespace(data=path, encoding=encoding, source="en", target="de")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_line_ends_and_byte_order_marks(load, tmp_path, newline, encoding):
    lines = ["grüße", "", "one\u2028line"]
    (tmp_path / "a.txt").write_bytes((newline.join(lines) + newline).encode(encoding))
    assert load("_common").read_lines(at(tmp_path), "a.txt")[1] == lines


def test_other_encodings_must_be_named(load, tmp_path):
    (tmp_path / "a.txt").write_bytes("grüße".encode("latin-1"))
    read_lines = load("_common").read_lines
    assert read_lines(at(tmp_path, "latin-1"), "a.txt")[1] == ["grüße"]
    with pytest.raises(sampan.DataError, match=r"a\.txt.*--encoding"):
        read_lines(at(tmp_path), "a.txt")


def test_archives_and_compressed_files(load, tmp_path):
    data = tmp_path / "train_data"  # the folder's name must not count as a match
    data.mkdir()
    (data / "train1.txt.gz").write_bytes(gzip.compress(b"1"))
    (data / "train2.txt.xz").write_bytes(lzma.compress(b"2"))
    (data / "other.txt").write_text("4")
    with zipfile.ZipFile(data / "a.zip", "w") as archive:
        archive.writestr("inner/train3.txt", "3")
    with tarfile.open(data / "b.tgz", "w:gz") as archive:
        archive.add(data / "other.txt", "./inner/train4.txt")
    read_files = load("_common").read_files
    assert sorted(read_files(at(data), "train*.txt").values()) == ["1", "2", "3", "4"]
    assert list(read_files(at(data / "a.zip"), "train*.txt").values()) == ["3"]


def test_a_file_beside_its_compressed_copy_counts_once(load, tmp_path):
    (tmp_path / "a.TXT").write_bytes(b"one")
    (tmp_path / "a.TXT.gz").write_bytes(gzip.compress(b"one"))
    assert load("_common").read_one(at(tmp_path), "*.txt")[1] == b"one"
    (tmp_path / "a.TXT").write_bytes(b"edited")
    with pytest.raises(sampan.DataError, match="expected one file"):
        load("_common").read_one(at(tmp_path), "*.txt")


def test_points_in_a_named_encoding_beside_clutter(load, tmp_path):
    (tmp_path / "._a.csv").write_bytes(b"\0")
    (tmp_path / "a.CSV.gz").write_bytes(gzip.compress("x,y,n\n1,4,\u597d\n3,2,".encode("gbk")))
    assert load("gan").read(at(tmp_path, "gbk")).tolist() == [[-1, 1], [1, -1]]


def test_characters_that_the_font_lacks_are_refused(load):
    text_lines = load("text_lines")
    font = text_lines.ImageFont.load_default(12)
    with pytest.raises(sampan.DataError, match="lacks '\u597d'"):
        text_lines.check_glyphs("a b.\u597d", font)


def idx_files(part, count, height, width):
    images = "\0\0\b\3" + "".join("\0\0\0" + chr(n) for n in (count, height, width))
    return {
        f"{part}-images-idx3-ubyte": images + "\0" * (count * height * width),
        f"{part}-labels-idx1-ubyte": "\0\0\b\1\0\0\0" + chr(count) + "\0" * count,
    }


def test_translation_pairs_stay_aligned_around_blank_lines(load, tmp_path):
    (tmp_path / "val.en").write_text("a\n\nb c\n\n\n")
    (tmp_path / "val.de").write_text("x\ny\nz")
    pairs = load("translation").read(at(tmp_path), "val")
    assert pairs == [(["a"], ["x"]), (["b", "c"], ["z"])]


def test_a_chunk_may_start_with_an_inside_tag(load, tmp_path):
    (tmp_path / "test.txt").write_text("\na DT I-NP\nb NN I-NP\nc VB I-VP\n \n\nd NN I-VP\n")
    tags = [sentence[-1] for sentence in load("chunking").read(at(tmp_path), "test")]
    assert tags == [("B-NP", "I-NP", "B-VP"), ("B-VP",)]


@pytest.mark.parametrize(
    ("program", "files", "message"),
    [
        ("language_model", {}, r"holds no file named like \*train.txt"),
        ("language_model", {"train.txt": " \n"}, "train.txt is empty"),
        ("language_model", {"a.train.txt": "a", "b.train.txt": "b"}, "expected one file"),
        ("language_model", {"train.txt.gz": "a"}, "train.txt.gz cannot be read"),
        ("language_model", {"a.zip": "a"}, "a.zip cannot be read"),
        ("translation", {"train.en": "a\nb", "train.de": "a"}, "has 2 lines, but .* has 1"),
        ("chunking", {"train.txt": "a DT O\n\nb NN"}, "train.txt:3: expected a word"),
        ("chunking", {"train.txt": "a DT O"}, "at least 2 samples"),
        ("semantic_roles", {"train.conllu": "# a\n1 b"}, "train.conllu:2: expected a number"),
        ("semantic_roles", {"train.conllu": "1" + "\t_" * 9}, "names no predicate"),
        ("semantic_roles", {"train.conllu": "1" + "\t_" * 9 + "\tgo.01"}, "expected roles"),
        ("document_classifier", {"test/a/1.txt": "b"}, "two classes or more"),
        ("image_classifier", idx_files("train", 0, 6, 6), "train has no pixels"),
        ("image_classifier", idx_files("train", 3, 6, 6) | idx_files("t10k", 1, 4, 9), "but t10k"),
        ("speech", {"a_b_0.wav": ""}, "ends too soon"),
        ("gan", {"a.csv": "x,y\n1,inf\n2,3"}, "finite numbers"),
    ],
)
def test_bad_data_ends_with_a_message(load, monkeypatch, tmp_path, program, files, message):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(sys, "argv", [program, str(tmp_path)])
    with pytest.raises(SystemExit, match=message):
        runpy.run_path(load(program).__file__, run_name="__main__")


def run_snippets(page, **names):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    exec("".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    return names


def test_a_saved_translator_needs_no_code(load, monkeypatch, tmp_path):
    path = tmp_path / "model"
    monkeypatch.setattr(sys, "argv", ["translation", "--quick", "--save", str(path)])
    runpy.run_path(load("translation").__file__, run_name="__main__")
    model = sampan.Model.load(path)
    source, target = (sampan.text.Vocabulary(model.metadata[x]) for x in ("source", "target"))
    [results] = model.generate([(source.encode(["en1", "en7", "en3", "en9"]),)])
    assert target.decode(results[0][0]) == ["de9", "de3", "de7", "de1", "<e>"]


def test_the_snippets_of_the_data_manual(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sampan.dataset.imdb, "MD5", None)
    Path("reviews.csv").write_text("text,stars\ngood film,5\nbad film,1\n")
    names = run_snippets("data.md")
    assert sorted(names["again"]()) == [([0, 1], 0), ([0, 1], 4)]
    run_snippets("datasets.md", paddle=sampan, path_of_your_copy="reviews.csv")
    assert sampan.dataset.common.md5file("reviews.csv") == sampan.dataset.imdb.MD5


def test_the_snippets_of_the_image_manual():
    cost = run_snippets("images-and-speech.md")["cost"]
    clip = ([[1.0] * 9] * 40, [1, 8, 1, 40, 10, 9], [3])
    assert sampan.infer(cost, sampan.parameters.create(cost), [clip]) > 0
