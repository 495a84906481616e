"""The tokenizers library pairs each piece that it cuts from one half with each from the other."""

import itertools

import pytest

from sampan.pretrained import load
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
