"""Long texts and files.

The tokenizers library pairs each piece that it cuts from one half with each from the other.
"""

import itertools
import os

import pytest

import sampan
from sampan.pretrained import _tokenizer, load
from tiny_encoders import KINDS, WORDS, Tiny, edit_json


def words(count):
    return " ".join(itertools.islice(itertools.cycle(WORDS), count))


def test_the_cut_pieces_of_two_long_halves_are_not_multiplied(tiny):
    ((encoding,),) = load(tiny.folder)._tokenizer.encode("", [(words(2000),) * 2], pairs=True)
    assert len(encoding.overflowing) < 30


def test_nor_are_those_of_a_half_that_is_short_in_characters(tiny):
    pair = ("a " * 500, words(2000))
    ((encoding,),) = load(tiny.folder)._tokenizer.encode("", [pair], pairs=True)
    assert len(encoding.overflowing) < 30


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("limit", [20, 21])
def test_long_pairs_are_cut_as_the_library_cuts_them(tmp_path, kind, side, limit):
    Tiny(tmp_path, kind)
    edit_json(tmp_path / "tokenizer_config.json", truncation_side=side, model_max_length=limit)
    tokenizer = load(tmp_path)._tokenizer
    halves = ["", "rice", " " * 200, "rice" + " " * 200, *map(words, (21, 50, 51, 90))]
    pairs = [*itertools.product(halves, halves), "boat"]
    (found,) = tokenizer.encode("", pairs, pairs=True)
    expected = tokenizer._backend.encode_batch(pairs)
    assert [(e.ids, e.type_ids) for e in found] == [(e.ids, e.type_ids) for e in expected]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("side", ["left", "right"])
def test_only_a_part_of_a_huge_text_is_tokenised(tmp_path, monkeypatch, kind, side):
    Tiny(tmp_path, kind, "token")
    edit_json(tmp_path / "tokenizer_config.json", truncation_side=side, model_max_length=20)
    encoder, text = load(tmp_path), words(5001)
    items = [text, (text, "rice"), ("rice", text)]
    expected = encoder._tokenizer._backend.encode_batch(items)
    monkeypatch.setattr(_tokenizer, "MOST_CHARACTERS", 100)
    (found,) = encoder._tokenizer.encode("", items, pairs=True)
    assert [one.ids for one in found] == [one.ids for one in expected]
    assert max(len(one.overflowing) for one in found) < 10
    if side == "left":
        with pytest.raises(sampan.DataError, match=r"tag: text 1 has .* at most 100"):
            encoder.tag(["rice", text])


def test_a_cut_that_loses_tokens_gives_a_warning(tiny):
    encoder = load(tiny.folder)
    with pytest.warns(UserWarning, match="embed: only 1,000,000 characters of a text are read"):
        encoder.embed(["rice", " " * 1_000_000 + "the boat", "rice"])


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("bert", "config.json"),
        ("bert", "vocab.txt"),
        ("roberta", "merges.txt"),
        ("xlm-roberta", "tokenizer.json"),
    ],
)
def test_a_huge_file_is_not_read(tmp_path, kind, name):
    Tiny(tmp_path, kind)
    os.truncate(tmp_path / name, (256 << 20) + 1)
    with pytest.raises(sampan.FormatError, match=f"{name} has 268,435,457 bytes, but may have"):
        load(tmp_path)
