"""Encoders, through the `openai` client, `/rerank` and `/predict`."""

import shutil

import numpy as np
import openai
import pytest

from sampan import pretrained
from servers import serving
from tiny_encoders import SIZE, TEXTS, edit_json

LONG = TEXTS[3]


@pytest.fixture(scope="module")
def embedder(encoders):
    with (
        serving(encoders / "embedder", name="owner/Tiny") as client,
        openai.OpenAI(base_url=f"{client.url}/v1", api_key="none", max_retries=0) as api,
    ):
        yield api, pretrained.load(encoders / "embedder"), client


def vectors(response):
    assert [item.index for item in response.data] == list(range(len(response.data)))
    return np.array([item.embedding for item in response.data], np.float32)


@pytest.mark.parametrize("options", [{}, {"encoding_format": "float", "user": "me"}])
def test_the_openai_client_gets_the_library_s_vectors(embedder, options):
    api, encoder, _ = embedder
    texts = TEXTS * 20  # more than one slice
    response = api.embeddings.create(model="owner/Tiny", input=texts, **options)
    np.testing.assert_array_equal(vectors(response), encoder.embed(texts))
    tokens = len(encoder.tokenize(texts).values)
    assert (response.usage.prompt_tokens, response.usage.total_tokens) == (tokens, tokens)


def test_one_text_and_a_short_name(embedder):
    api, encoder, _ = embedder
    response = api.embeddings.create(model="tiny", input="the boat")
    np.testing.assert_array_equal(vectors(response), encoder.embed(["the boat"]))
    assert [response.model] == [model.id for model in api.models.list()] == ["owner/Tiny"]


def test_without_the_client_the_format_is_float_and_the_model_is_optional(embedder):
    _, encoder, client = embedder
    (expected,) = encoder.embed(["rice"]).tolist()
    assert client.ask("/v1/embeddings", {"input": "rice"}).json["data"][0]["embedding"] == expected
    assert client.predict(["rice"]) == [{"embedding": expected}]


def test_fewer_dimensions_are_normalised_if_all_are(embedder, encoders, serve):
    api, encoder, _ = embedder
    found = vectors(api.embeddings.create(model="tiny", input=TEXTS, dimensions=5))
    first = encoder.embed(TEXTS)[:, :5]
    np.testing.assert_allclose(found, first / np.linalg.norm(first, axis=1)[:, None], rtol=1e-6)
    plain = serve(encoders / "tagger").ask("/v1/embeddings", {"input": "rice", "dimensions": 5})
    expected = pretrained.load(encoders / "tagger").embed(["rice"])[0, :5]
    assert plain.json["data"][0]["embedding"] == expected.tolist()


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ({"model": "text-embedding-3-small"}, 404, "has only 'owner/Tiny'"),
        ({"model": "other/Tiny"}, 404, "--name"),
        ({"input": []}, 400, "at least one"),
        ({"input": [5, 6]}, 400, "token ids"),
        ({"input": [[5, 6]]}, 400, "token ids"),
        ({"input": ["a", None]}, 400, "text 1 is None"),
        ({"input": ["a"] * 2049}, 413, "2,048"),
        ({"dimensions": SIZE + 1}, 400, f"from 1 to {SIZE}"),
        ({"encoding_format": "int8"}, 400, "'float' or 'base64'"),
        ({"extra_body": {"normalize": False}}, 400, "no argument 'normalize'"),
    ],
)
def test_the_client_raises_a_refusal_with_its_cause(embedder, options, status, cause):
    with pytest.raises(openai.APIStatusError) as caught:
        embedder[0].embeddings.create(**{"model": "tiny", "input": "a"} | options)
    assert (caught.value.status_code, caught.value.type) == (status, "invalid_request_error")
    assert cause in caught.value.body["message"]


@pytest.fixture(scope="module")
def reranker(encoders):
    with serving(encoders / "reranker") as client:
        yield client


def test_rerank_orders_by_the_library_s_scores(reranker, encoders):
    logits = pretrained.load(encoders / "reranker").score([("red", t) for t in TEXTS])[:, 0]
    order, body = np.argsort(-logits).tolist(), {"query": "red", "texts": TEXTS}
    assert order != sorted(order)
    raw = reranker.ask("/rerank", body | {"raw_scores": True, "return_text": True}).json
    assert raw == [{"index": i, "score": float(logits[i]), "text": TEXTS[i]} for i in order]
    scores = 1 / (1 + np.exp(-logits))
    expected = [{"index": i, "score": pytest.approx(scores[i])} for i in order]
    assert reranker.ask("/rerank", body).json == expected
    assert reranker.predict([["red", TEXTS[0]]])[0]["score"] == pytest.approx(scores[0])


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ({"truncate": False, "truncation_direction": "Left"}, 200, "score"),
        ({"texts": [LONG], "truncate": None, "truncation_direction": "Right"}, 200, "score"),
        ({"texts": ["a", LONG], "truncate": False}, 413, "texts[1] have more than 150 tokens"),
        ({"query": LONG, "texts": [LONG], "truncate": False}, 413, "truncate is false"),
        ({"texts": [LONG], "truncation_direction": "Left"}, 400, "only on the right"),
        ({"texts": []}, 400, "at least one"),
        ({"texts": ["a", {"text": "b"}]}, 400, "texts[1] is {'text': 'b'}"),
        ({"query": "a" * 10_000, "texts": ["b"] * 1000}, 413, "once for each text"),
        ({"top_n": 1}, 400, "no argument 'top_n'"),
    ],
)
def test_rerank_s_arguments(reranker, options, status, cause):
    response = reranker.ask("/rerank", {"query": "red", "texts": ["boat"]} | options)
    assert response.status == status
    assert cause in response.text


def test_a_pair_that_just_fits_is_not_said_to_be_cut(reranker):
    for words, status in ((146, 200), (147, 413)):  # with a word of query and three marks
        body = {"query": "red", "texts": ["boat " * words], "truncate": False}
        assert reranker.ask("/rerank", body).status == status


@pytest.mark.parametrize("kind", ["embedder", "classifier"])
def test_other_encoders_do_not_rerank(serve, encoders, kind):
    response = serve(encoders / kind).ask("/rerank", {"query": "a", "texts": ["b"]})
    assert response.status == 404
    assert "needs a cross-encoder" in response.json["error"]


@pytest.mark.parametrize(
    ("problem", "function"),
    [
        (None, lambda x: np.exp(x) / np.exp(x).sum()),
        ("multi_label_classification", lambda x: 1 / (1 + np.exp(-x))),
        ("regression", lambda x: x),
    ],
)
def test_a_head_gives_the_scores_that_it_was_trained_for(
    serve, encoders, tmp_path, problem, function
):
    folder = shutil.copytree(encoders / "classifier", tmp_path / "copy")
    edit_json(folder / "config.json", problem_type=problem)
    encoder = pretrained.load(folder)
    encoder.save(tmp_path / "saved.sampan")
    client, scores = serve(tmp_path / "saved.sampan"), function(encoder.score(["rice"])[0])
    best = [
        {"label": encoder.labels[i], "score": pytest.approx(scores[i], 1e-5)}
        for i in np.argsort(-scores)
    ]
    assert client.predict(["rice"]) == best[:1]
    assert client.predict(["rice"], top=2) == [{**best[0], "top": best[:2]}]


def test_a_token_head_gives_spans(serve, encoders):
    expected = pretrained.load(encoders / "tagger").tag(TEXTS)
    assert any(expected)
    found = serve(encoders / "tagger").predict(TEXTS)
    for text, one, spans in zip(TEXTS, found, expected, strict=True):
        assert one == {"spans": [x._asdict() | {"text": text[x.start : x.end]} for x in spans]}
