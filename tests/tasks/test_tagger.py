"""`Tagger`, its tag schemes and its cutting of texts."""

import pickle
import random
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics import classification_report
from seqeval.metrics.sequence_labeling import get_entities
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import sampan
from sampan import tasks
from sampan.tasks import Tagger, _token_features
from sampan.tasks._splitter import Splitter
from sampan.tasks._tags import TagSet, marked_spans
from tiny_encoders import KINDS, Tiny, edit_json

PHRASES = [
    (["red", "river"], ["B-LOC", "I-LOC"]),
    (["cafe"], ["B-LOC"]),
    (["slow", "blue", "boat"], ["B-SHIP", "I-SHIP", "I-SHIP"]),
    (["the"], ["O"]),
    (["good", "rice"], ["O", "O"]),
]


def sentences(count, seed=0):
    generator = random.Random(seed)
    rows = [generator.choices(PHRASES, k=3) for _ in range(count)]
    return [[[x for phrase in row for x in phrase[part]] for row in rows] for part in (0, 1)]


TOKENS, TAGS = sentences(60)


@pytest.fixture(scope="module")
def fitted():
    return Tagger(epochs=12).fit([*TOKENS, []], [*TAGS, []])


def test_it_learns_and_keeps_every_row(fitted):
    tokens, tags = sentences(20, seed=1)
    assert fitted.predict([[], *tokens, []]) == [[], *tags, []]
    assert fitted.score(tokens, tags) == 1
    assert fitted.classes_.tolist() == ["B-LOC", "B-SHIP", "I-LOC", "I-SHIP", "O"]
    assert fitted.predict([]) == []
    assert fitted.predict([[]]) == [[]]
    assert len(fitted.predict([["", "\u4e2d", "x" * 10_000, "<unk>"]])[0]) == 4


def test_columns_of_any_library(fitted):
    for column in (pd.Series(TOKENS), pa.array(TOKENS), map(np.array, TOKENS)):
        assert fitted.predict(column) == TAGS


def test_spans_are_in_characters(fitted):
    text = "\ufeffthe  red\triver good rice cafe"
    assert fitted.spans([text, ""]) == [[(6, 15, "LOC"), (26, 30, "LOC")], []]
    assert fitted.predict_records(["the cafe"]) == [
        {"spans": [{"start": 4, "end": 8, "label": "LOC", "text": "cafe"}]}
    ]


def test_a_file_and_a_pickle_hold_everything(fitted, tmp_path):
    fitted.save(tmp_path / "tagger")
    for copy in (tasks.load(tmp_path / "tagger"), pickle.loads(pickle.dumps(fitted))):
        assert (copy.predict(TOKENS), copy.get_params()) == (TAGS, fitted.get_params())
        assert copy.spans(["the cafe"]) == [[(4, 8, "LOC")]]


def test_scikit_learn_takes_it_and_a_seed_repeats_it():
    tagger = Tagger(epochs=1, validation=0)
    assert len(cross_val_score(tagger, TOKENS[:20], TAGS[:20], cv=2, error_score="raise")) == 2
    first, second = (clone(tagger).fit(TOKENS[:20], TAGS[:20]).model_.parameters for _ in range(2))
    assert all(np.array_equal(first[name], second[name]) for name in first)


def test_it_ends_a_pipeline():
    split = FunctionTransformer(lambda texts: [text.split() for text in texts])
    texts = list(map(" ".join, TOKENS))
    assert make_pipeline(split, Tagger(epochs=12)).fit(texts, TAGS).predict(texts) == TAGS


def test_the_report_is_seqevals(fitted):
    generator = random.Random(0)
    choices = ["O", "B-LOC", "I-LOC", "I-SHIP", "B-NEW"]
    noisy = [
        [x if generator.random() < 0.8 else generator.choice(choices) for x in r] for r in TAGS
    ]
    expected = classification_report(noisy, TAGS, output_dict=True, zero_division=0)
    found = fitted.report(TOKENS, noisy).to_dict()
    assert found == {name: pytest.approx(row) for name, row in expected.items()}


@given(
    st.lists(st.sampled_from(["O", "B", "I", *(f"{p}-{t}" for p in "BIES" for t in ("X", "Y-Z"))]))
)
def test_spans_are_read_as_seqeval_reads_them(tags):
    assert marked_spans(tags) == [(start, end + 1, kind) for kind, start, end in get_entities(tags)]


@pytest.mark.parametrize(
    ("rows", "valid"),
    [
        (["B-X I-X O B-Y", "B-Y I-Y I-X"], r"(O |B-(.) (I-\2 )*)*"),
        (["B-X I-X E-X O S-Y", "B-Y E-Y"], r"(O |S-Y |B-X (I-X )*E-X |B-Y E-Y )*"),
        (["B E", "S"], r"(S |B E )*"),
        (["B-X E-X"], r"(O |B-X E-X )*"),
    ],
)
def test_even_random_weights_give_only_valid_sequences(rows, valid):
    tag_set = TagSet.of([row.split() for row in rows])
    names = tag_set.names()
    x = sampan.layer.data("x", sampan.data_type.dense_vector_sequence(len(names)))
    best = sampan.layer.crf_decoding(x, len(names), **tag_set.constraints())
    scores = [np.random.normal(0, 9, (1 + n % 6, len(names))) for n in range(200)]
    paths = sampan.Model(best, sampan.parameters.create(best)).predict({"x": scores}).to_lists()
    assert all(re.fullmatch(valid, "".join(f"{names[s]} " for s in path)) for path in paths)
    assert {names[state] for path in paths for state in path} >= set(tag_set.tags)


@pytest.mark.parametrize("row", ["I-X O I-X B-X O I-Y", "NN VB", "B S", "E O", "I-X E-X"])
def test_other_tags_are_left_alone(row):
    assert TagSet.of([row.split()]) == (sorted(set(row.split())), None)


@pytest.mark.parametrize(
    ("row", "stray"),
    [("B-X I-X O 0", "['0']"), ("B-X L-X U-X", "['L-X', 'U-X']"), ("b_x i_x O", "['b_x', 'i_x']")],
)
def test_tags_that_nearly_mark_spans_bring_a_warning(row, stray):
    with pytest.warns(UserWarning, match=re.escape(f"{stray} are not tags of BIO")):
        Tagger(epochs=1).fit([row.split()], [row.split()])


@pytest.mark.parametrize("name", [len, lambda token: token[0].upper() + "x"])
def test_plain_classes_are_scored_by_token(name):
    tags = [list(map(name, row)) for row in TOKENS]
    tagger = Tagger(epochs=10).fit(TOKENS, tags)
    assert tagger.predict(TOKENS) == tags
    assert tagger.report(TOKENS, tags)["accuracy"] == tagger.score(TOKENS, tags) == 1
    assert tagger.spans(["red red"]) == [[(0, 3, name("red")), (4, 7, name("red"))]]


def test_spellings_of_one_word_are_read_alike():
    spellings = ["cafe\u0301", "caf\xe9", "isn\u2019t", "isn't"]
    features = _token_features.WordsAndCharacters.of([spellings[::2]] * 2)
    sentences, columns = features.prepare(spellings, sampan.Ragged.from_lists([[0, 2], [1, 3]]))
    for name in ("words", "characters"):
        first, second = columns(sentences, None)[name].to_lists()
        assert first == second


def test_texts_are_cut_as_the_training_data_was():
    splitter = Splitter.of([["U.S.", "1.25", "'s", "n't", "l'", "\u5317\u4eac", "New York", "so"]])
    text = "Ann's U.S. l'eau isn't 30.5, \u5317\u4eac\u4eba so-so."
    tokens = splitter.split(text)
    assert all(token == text[start:end] for token, start, end in tokens)
    assert " ".join(token for token, _, _ in tokens) == (
        "Ann 's U.S. l' eau is n't 30.5 , \u5317\u4eac \u4eba so - so ."
    )


def test_a_rare_compound_does_not_swallow_the_full_stop():
    splitter = Splitter.of([["1.", "Mr.", "Lee"], ["in", "1989", "."], ["by", "2", "."]])
    assert " ".join(token for token, _, _ in splitter.split("Mr. Ng, 2001.")) == "Mr. Ng , 2001 ."


@pytest.mark.parametrize("kind", KINDS)
def test_with_an_encoder(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(_token_features, "RATE_TIMES_WIDTH", 0.1)
    tagger = Tagger(Tiny(tmp_path / "tiny", kind).folder, epochs=20).fit(TOKENS, TAGS)
    assert tagger.score(TOKENS, TAGS) > 0.9
    tagger.save(tmp_path / "tagger")
    odd = [["the", "cafe"] * 300, ["\u200b"], ["", "z" * 99], []]  # the first is beyond the limit
    predicted = tagger.predict(odd)
    assert list(map(len, predicted)) == list(map(len, odd))
    assert tasks.load(tmp_path / "tagger").predict(odd) == predicted
    assert pickle.loads(pickle.dumps(tagger)).predict(odd) == predicted
    with pytest.raises(sampan.DataError, match=r"the token 'a\\ud800' holds the lone surrogate"):
        tagger.predict([["the", "cafe", "a\ud800"]])
    assert Tagger(tagger.encoder, 1).fit(odd, [["O", "B-X"] * 300, ["O"], ["O", "O"], []])


@pytest.mark.parametrize(
    ("tokens", "tags", "message"),
    [
        ([["a"], ["b"]], [["O"], ["O"]], r"1 different tags, \['O'\]"),
        ([["a"]], [["O"], ["X"]], "1 sentences, but 2 tag lists"),
        ([["a"], ["b", "c"]], [["O"], ["X"]], "sentence 1 has 2 tokens, but 1 tags"),
        (["a b"], [["O", "X"]], "split it into tokens"),
        ([["a"], None], [["O"], ["X"]], "sentence 1 has the tokens None"),
        ([["a", None]], [["O", "X"]], "sentence 0 has the token None"),
        ([["a", "b"]], [["O", float("nan")]], "sentence 0 has the tag nan"),
        ([["a", "b"]], [["O", 1]], "all strings or all integers"),
        ([[], []], [[], []], "no tokens"),
    ],
)
def test_bad_training_data(tokens, tags, message):
    with pytest.raises(sampan.DataError, match=message):
        Tagger().fit(tokens, tags)


def test_bad_use(fitted):
    with pytest.raises(sampan.Error, match="not fitted"):
        Tagger().predict(TOKENS)
    with pytest.raises(sampan.Error, match="top is for classes"):
        fitted.predict_records(["a"], top=2)
    with pytest.raises(sampan.DataError, match="text 1 is None"):
        fitted.spans(["a", None])
    with pytest.raises(sampan.DataError, match="'NN' is not like those of fit"):
        fitted.report([["a"]], [["NN"]])


def test_with_a_tokenizer_that_adds_no_special_tokens(tmp_path):
    Tiny(tmp_path, "xlm-roberta")
    edit_json(tmp_path / "tokenizer.json", post_processor=None)
    tagger = Tagger(tmp_path, 1, validation=0).fit([["the", "boat"]], [["O", "B-X"]])
    assert len(tagger.predict([["the", "red", "boat"]])[0]) == 3


def test_a_prompt_that_leaves_no_room_is_refused(tmp_path):
    Tiny(tmp_path).add_modules(("Pooling", {"pooling_mode": "mean"}))
    general = {"prompts": {"query": "the " * 200}, "default_prompt_name": "query"}
    edit_json(tmp_path / "config_sentence_transformers.json", **general)
    with pytest.raises(ValueError, match="fill all of its 150 positions"):
        Tagger(tmp_path, 1, validation=0).fit([["the", "boat"]], [["O", "B-X"]])
