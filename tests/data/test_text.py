"""Tokens and vocabularies."""

import itertools
import json
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sampan._base import unicode
from sampan._errors import DataError, Error
from sampan.text import Vocabulary, tokenize


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Don't stop, 'Max'!", "don't stop , ' max ' !"),
        ("\ufeffDon\u2019t\xa0stop\u200bnow\0", "don't stop now"),
        ("Cafe\u0301 CAF\xc9 \uff21\uff11 co\xadop", "caf\xe9 caf\xe9 a1 coop"),
        ("我爱GPU和3个猫。", "我 爱 gpu 和 3 个 猫 。"),
        ("ねこ 고양이 Кот", "ね こ 고양이 кот"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("ok👍🏽👨\u200d🔬🇩🇪", "ok 👍🏽 👨\u200d🔬 🇩🇪"),
        ("\x1b[1;32mgreen\x1b[0m", "green"),
        (" \n", ""),
        ("\u0130yi I\u0307Y\u0130 iyi", "iyi iyi iyi"),
        (
            "Brewmax\u2122 1\xbd 10\xb3 CO\u2082 5\u2103",
            "brewmax \u2122 1 \xbd 10 \xb3 co \u2082 5 \u2103",
        ),
        ("\u2460\u2461 3\u338f 1\xaa \u2116\u216b", "\u2460 \u2461 3 \u338f 1\xaa \u2116 \u217b"),
        ("isn\xb4t \xa8 \u0301a", "isn't \xa8 a"),
        ("1\x002 a\x7fb \xe9\x08\xe9", "1 2 a b \xe9 \xe9"),
        ("\ufb01ne \U0001d401\U0001d428 \uff76\uff9e\u2026", "fine bo \u30ac . . ."),
        ("\u0e19\u0e49\u0e33\u0e14\u0e35", "\u0e19\u0e49\u0e33 \u0e14\u0e35"),
        ("a1\ufe0f\u20e32\ufe0f\u20e3", "a 1\u20e3 2\u20e3"),
        ("\u0d28\u0d4d\u200d \u0d28\u0d4d ok\u200d", "\u0d28\u0d4d\u200d \u0d28\u0d4d ok"),
        ("\u3131\u314f \u039f\u0394\u039f\u03a3", "\u3131\u314f \u03bf\u03b4\u03bf\u03c2"),
    ],
)
def test_tokenize(text, tokens):
    assert tokenize(text) == tokens.split()


def test_a_flag_made_of_tags_is_one_token():
    wales = "\U0001f3f4" + "".join(chr(0xE0000 + ord(c)) for c in "gbwls\x7f")
    assert tokenize(f"go{wales}{wales}") == ["go", wales, wales]


@given(st.text(st.characters(max_codepoint=127)))
def test_the_fast_path_for_ascii_changes_nothing(text):
    assert [*tokenize(text), "\xe9"] == tokenize(f"{text} \xe9")


def test_tokenize_options():
    assert tokenize("Hi, $5 👍!", lower=False, punctuation=False) == ["Hi", "$", "5", "👍"]


def test_build_orders_by_count_and_then_by_token():
    texts = [["b", "c", "<unk>"], ["c", "a", "d", "b", "a", "c"]]
    assert list(Vocabulary.build(iter(texts))) == ["<unk>", "c", "a", "b", "d"]
    assert list(Vocabulary.build(texts, min_count=2)) == ["<unk>", "c", "a", "b"]
    assert list(Vocabulary.build(texts, max_size=2)) == ["<unk>", "c"]
    assert list(Vocabulary.build([], specials=["<s>", "<unk>"])) == ["<s>", "<unk>"]


def test_encode_decode_and_json():
    vocabulary = Vocabulary.from_dict({"<unk>": 2, "b": 1, "a": 0})
    assert vocabulary.encode(["b", "new", "a"]) == [1, 2, 0]
    assert vocabulary.decode(np.array([1, 2])) == ["b", "<unk>"]
    assert (len(vocabulary), "new" in vocabulary, vocabulary["b"]) == (3, False, 1)
    assert Vocabulary.from_dict(json.loads(json.dumps(vocabulary.to_dict()))) == vocabulary
    with pytest.raises(DataError, match="'c' is unknown"):
        Vocabulary(["a"]).encode(["c"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tokenize(None), "expected a str"),
        (lambda: Vocabulary.build(["not split"]), "list of tokens"),
        (lambda: Vocabulary.build([[1]]), "must be a str"),
        (lambda: Vocabulary.build([], max_size=0), "max_size"),
        (lambda: Vocabulary(["a", "a"]), "twice"),
        (lambda: Vocabulary(["<unk>"]).encode("text"), "list of tokens"),
        (lambda: Vocabulary(["a"]).decode([-1]), "from 0 to 0, got -1"),
        (lambda: Vocabulary.from_dict({"a": 0, "b": 0}), "once each"),
        (lambda: Vocabulary.from_dict({"a": 1}), "once each"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(Error, match=message):
        call()


def test_offsets_point_into_the_original_text():
    original = "\ufeffCafe\u0301 \ufb01n\u200ee, \u0130t\u2019s \uff21\uff22 \u4e2d\u6587"
    found = tokenize(original, offsets=True)
    assert [(token, original[start:end]) for token, start, end in found] == [
        ("caf\xe9", "Cafe\u0301"),
        ("fine", "\ufb01n\u200ee"),
        (",", ","),
        ("it's", "\u0130t\u2019s"),
        ("ab", "\uff21\uff22"),
        ("\u4e2d", "\u4e2d"),
        ("\u6587", "\u6587"),
    ]


AWKWARD = (
    "aJ\u03a3 .'\x1b[m\xad\u0130\u0301\u030c\u0323\u200d\u2026\u2019\ufb01\uff76\uff9e\u1100\u1161"
)


@given(st.text() | st.text(AWKWARD), st.booleans(), st.booleans())
def test_offsets_change_no_token(original, lower, punctuation):
    found = tokenize(original, lower=lower, punctuation=punctuation, offsets=True)
    assert [one[0] for one in found] == tokenize(original, lower=lower, punctuation=punctuation)
    assert all(0 <= start < end <= len(original) for _, start, end in found)
    assert [one[1] for one in found] == sorted(one[1] for one in found)


@pytest.mark.parametrize("form", ["NFC", "NFKC"])
@given(st.text("ae\u0301\u0316\u0344\u0f73\u0903\u09be\u09c7\uff76\uff9e", max_size=30))
def test_ordering_long_runs_of_marks_changes_no_normal_form(form, text):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(unicode, "LONG_RUN", 2)
        assert unicode.normalize(form, text) == unicodedata.normalize(form, text)


@pytest.mark.parametrize("marks", ["\u0301\u0316", "\u0f73", "\uff9e\u0301"])
@pytest.mark.parametrize("offsets", [False, True])
def test_python_is_given_no_long_run_of_marks_to_sort(monkeypatch, marks, offsets):
    """It sorts by insertion, which takes seconds for a text that the server accepts."""
    normalize = unicodedata.normalize

    def checked(form, text):
        each = "".join(normalize(form.replace("C", "D"), one) for one in text)
        classes = list(map(unicodedata.combining, each))
        assert sum(a > b > 0 for a, b in itertools.pairwise(classes)) < 100
        return normalize(form, text)

    monkeypatch.setattr(unicodedata, "normalize", checked)
    assert len(tokenize("x" + marks * 500, offsets=offsets)) == 1


def test_the_flags_of_a_run_keep_their_places():
    flag = "\U0001f1e9\U0001f1ea"
    assert tokenize(flag * 3, offsets=True) == [(flag, n, n + 2) for n in (0, 2, 4)]
