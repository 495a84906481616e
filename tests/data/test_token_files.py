"""Word vectors and CoNLL files."""

import gzip

import numpy as np
import pytest

import sampan as paddle
from sampan import reader, text

VECTORS = "the 1 2\nCat 3 4\n. . . 5 6\ncat\xa0food 7 8\n1 0.5 -1e-1\n"
SENTENCES = [(["He", "#", "ran"], ["B-NP", "O", "B-VP"]), (["#", "1"], ["B-NP", "I-NP"])]
CONLL = "He PRP B-NP\n# # O\nran VBD B-VP\n\n# # B-NP\n1 CD I-NP\n"


def written(tmp_path, contents):
    path = tmp_path / "file"
    path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return path


@pytest.mark.parametrize(
    "contents",
    [
        VECTORS,
        "5 2\n" + VECTORS.replace("\n", " \n"),
        "\ufeff" + VECTORS.replace("\n", "\r\n\r\n").replace("the ", "the\t").replace("3 ", "3  "),
        gzip.compress(VECTORS.encode()),
    ],
    ids=["GloVe", "word2vec", "edited", "compressed"],
)
def test_vectors_come_in_the_order_of_the_vocabulary(contents, tmp_path):
    tokens = ["cat", "<unk>", "1", ". . .", "The", "cat\xa0food"]
    vectors = text.load_vectors(written(tmp_path, contents), text.Vocabulary(tokens))
    expected = np.float32([[3, 4], [0.5, -0.1], [5, 6], [1, 2], [7, 8]])
    np.testing.assert_array_equal(np.delete(vectors, 1, axis=0), expected)
    assert vectors[1].all()


def test_the_exact_case_wins_and_the_vectors_start_an_embedding(tmp_path):
    vectors = text.load_vectors(written(tmp_path, "Us 1 2\nus 3 4\n"), {"Us": 1, "us": 0})
    words = paddle.layer.data("words", paddle.data_type.integer_value(2))
    table = paddle.attr.Param("table", initializer=lambda name: vectors)
    values = paddle.parameters.create(paddle.layer.embedding(words, 2, param_attr=table))
    assert values["table"].tolist() == [[3, 4], [1, 2]]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "is empty"),
        ("a,1,2\n", "line 1: expected a token and its numbers"),
        ("b 1 2\nc 1 2\nd 1\n", "line 3: expected a token and 2 numbers"),
        ("b 1 2\nc 1 2\na 0.1 0.2 0.3\n", "line 3: expected a token and 2 numbers"),
        ("3 2\na 1 2\n", "announces 3 vectors, but it has 1"),
        ("a 1 x\n", "line 1: could not convert"),
        ("a 1 nan\n", "line 1: .* not finite"),
        (b"1 2\na \x00\x00\x80\xbf\x00\x00\x80\xbf", "take the text format"),
        ("b 1 2\n", "has none of the vocabulary's 1 tokens"),
    ],
)
def test_bad_vector_files(contents, message, tmp_path):
    with pytest.raises(paddle.Error, match=message):
        text.load_vectors(written(tmp_path, contents), ["a"])


@pytest.mark.parametrize(
    "contents",
    [
        CONLL,
        CONLL.replace(" ", "\t").replace("\n\n", "\n\t\t\n\n").rstrip(),
        "\ufeff-DOCSTART- -X- O\r\n\r\n" + CONLL.replace(" ", "  ").replace("\n", " \r\n"),
        "# id = 1\n# made by a tool\n" + CONLL.replace("ran ", "ran\t"),
        "1 He B-NP\n2 # O\n3 ran B-VP\n\n1 # B-NP\n2 1 I-NP\n",
    ],
)
def test_conll_files_as_they_are_saved(contents, tmp_path):
    assert list(reader.conll(written(tmp_path, contents))()) == SENTENCES


@pytest.mark.parametrize(
    ("contents", "tokens"),
    [
        ("1 Title O\n\n1 He O\n2 ran O\n", [["Title"], ["He", "ran"]]),
        ("0\tHe\tO\n1\tran\tO\n", [["He", "ran"]]),
        ("1 CD O\n2 CD O\n\nHe PRP O\nran VBD O\n", [["1", "2"], ["He", "ran"]]),
    ],
)
def test_the_numbers_of_tokens_are_told_from_tokens(contents, tokens, tmp_path):
    assert [found for found, _ in reader.conll(written(tmp_path, contents))()] == tokens


def test_conll_u_and_chosen_columns(tmp_path):
    rows = ["1-2\tdu\t_\t_\t_", "1\tde\tde\tADP\tP", "2\tle 1\tle\tDET\tD", "2.1\tx\tx\tX\tX"]
    path = written(tmp_path, "# text = du\n" + "".join(row + "\t_" * 5 + "\n" for row in rows))
    assert list(reader.conll(path)()) == [(["de", "le 1"], ["ADP", "DET"])]
    assert list(reader.conll(path, 2, 4)()) == [(["de", "le"], ["P", "D"])]


def test_conll_u_with_a_column_for_each_predicate(tmp_path):
    text = "1\tGo\tgo\tVERB" + "\t_" * 7 + "\tV\n\n1\tHi\thi\tINTJ" + "\t_" * 7
    assert list(reader.conll(written(tmp_path, text))()) == [(["Go"], ["VERB"]), (["Hi"], ["INTJ"])]


@pytest.mark.parametrize(
    ("contents", "options", "message"),
    [
        ('"a"\t"O"\n', {}, "line 1: .* has quoted cells"),
        ("\n", {}, "holds no sentences"),
        ("a,O\n", {}, "line 1: expected a token and its tag"),
        (CONLL + "more O\n", {}, "line 7: 'more O' has 2 columns"),
        (CONLL, {"tag_column": 3}, "tag_column is 3, but .* has 3 columns"),
    ],
)
def test_bad_conll_files(contents, options, message, tmp_path):
    with pytest.raises(paddle.Error, match=message):
        list(reader.conll(written(tmp_path, contents), **options)())


def test_a_token_without_a_vector_gets_a_finite_one_beside_huge_numbers(tmp_path):
    (tmp_path / "vectors").write_text("the 3e38 -3e38 3e38 3e38\n")
    assert np.isfinite(text.load_vectors(tmp_path / "vectors", ["the", "a", "b", "c"])).all()
