"""Malformed requests, access, and the routes that run no model."""

import json

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sampan._server.access import Access
from servers import schema_of, serving


@pytest.fixture(scope="module")
def client(encoders):
    with serving(encoders / "reranker", inputs=4, characters=1000) as client:
        yield client


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 400, "not JSON"),
        (b"{'inputs': ['a']}", 400, "line 1 column 2"),
        ('{"inputs": ["café"]}'.encode("latin-1"), 400, "utf-8"),
        (b"[" * 100_000, 400, "nested too deeply"),
        (b'{"inputs": [' + b"[" * 50 + b"]" * 51 + b"}", 400, "inputs[0] is nested more than 8"),
        (b'["a"]', 400, "must be a JSON object with 'inputs'"),
        ({}, 400, "inputs is missing"),
        ({"input": ["a"]}, 400, "no argument 'input', but only inputs, top"),
        ({"inputs": "a"}, 400, "inputs is 'a', but must be a list"),
        ({"inputs": None}, 400, "inputs is None"),
        ({"inputs": ["a", 5]}, 400, "text 1 is 5"),
        ({"inputs": ["a", "\ud800"]}, 400, "text 1 holds the lone surrogate"),
        ({"\ud800": 1}, 400, "no argument"),
        ({"inputs": ["a"], "top": True}, 400, "top is True"),
        ({"inputs": ["a"], "top": 0}, 400, "at least 1"),
        ({"inputs": ["a"], "top": 10**30}, 413, "250,000"),
        ({"inputs": ["a"] * 5}, 413, "has 5 items, but the limit is 4"),
        ({"inputs": ["a", ["b", "c" * 1001]]}, 413, "inputs[1] has a text of 1,001 characters"),
    ],
)
def test_a_bad_request_is_told_the_cause(client, body, status, cause):
    response = client.ask("/predict", body)
    assert response.status == status
    assert cause in response.json["error"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_body_may_be_a_file_as_windows_saves_it(client, encoding):
    body = '{"inputs": ["café"]}\r\n'.encode(encoding)
    form = {"Content-Type": "application/x-www-form-urlencoded"}  # as `curl -d` says
    assert client.ask("/predict", body, form).json["outputs"] == client.predict(["café"])


def test_no_inputs_give_no_outputs(client):
    assert client.predict([]) == []


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "rice", "Left"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("a"), inner),
    max_leaves=4,
)
VALID = {
    "/predict": {"inputs": ["rice"], "top": 2},
    "/v1/embeddings": {"input": "rice", "model": "model", "dimensions": 2, "user": "me"}
    | {"encoding_format": "base64"},
    "/rerank": {"query": "rice", "texts": ["boat"], "raw_scores": True, "return_text": True}
    | {"truncate": False, "truncation_direction": "Right"},
}


@pytest.fixture(scope="module")
def document(client):
    return client.ask("/openapi.json").json


@pytest.mark.parametrize("path", VALID)
def test_the_document_describes_every_argument(document, path):
    schema = schema_of(document["paths"][path]["post"]["requestBody"])
    assert schema["properties"].keys() == VALID[path].keys()
    jsonschema.validate(VALID[path], schema, jsonschema.Draft202012Validator)


@pytest.mark.parametrize("path", VALID)
@settings(max_examples=60)
@given(data=st.data())
def test_any_argument_gets_a_documented_response(client, document, path, data):
    changes = st.dictionaries(st.sampled_from(list(VALID[path])), VALUES, max_size=2)
    body = VALID[path] | data.draw(changes)
    response, operation = client.ask(path, body), document["paths"][path]["post"]
    assert response.status in (200, 400, 404, 413)
    described = operation["responses"].get(str(response.status), operation["responses"]["default"])
    jsonschema.Draft202012Validator(schema_of(described)).validate(response.json)
    if response.status == 200:
        stated = {name: value for name, value in body.items() if value is not None}
        jsonschema.Draft202012Validator(schema_of(operation["requestBody"])).validate(stated)


def test_a_wrong_route_or_method_is_told_the_right_one(client):
    missing, wrong = client.ask("/embed", {}), client.ask("/predict")
    assert (missing.status, wrong.status, wrong.headers["Allow"]) == (404, 405, "POST")
    assert "POST /predict, POST /v1/embeddings, POST /rerank" in missing.json["error"]
    assert "takes POST, but not GET" in wrong.json["error"]


def test_metrics_have_no_label_that_a_client_chose(serve, shouter):
    client = serve(shouter)
    client.predict(["a"])
    client.ask("/surprise")
    assert "surprise" not in client.ask("/metrics").text
    assert client.metric("sampan_requests_total", route="other", status="404") == 1
    assert client.metric("sampan_request_seconds_count", route="/predict") == 1
    assert client.metric("process_resident_memory_bytes") > 0


def test_the_page_is_one_file_and_may_load_no_other(client):
    page = client.ask("/")
    assert page.headers["Content-Type"] == "text/html; charset=utf-8"
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert "src=" not in page.text
    assert "openapi.json" in page.text.partition("<script")[2]


def test_with_a_key_only_the_page_and_the_health_check_are_open(serve, shouter):
    client, body = serve(shouter, Access("s3cret")), {"inputs": ["a"]}
    assert [client.ask(path).status for path in ("/", "/health")] == [200, 200]
    for path in ("/metrics", "/openapi.json", "/v1/models", "/other"):
        assert client.ask(path).status == 401
    for value in ("", "s3cret", "Bearer", "Bearer s3cre", "Bearer s3crét", "Basic s3cret"):
        response = client.ask("/predict", body, {"Authorization": value})
        assert (response.status, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert shouter.batches == []
    headers = {"Authorization": "bearer s3cret", "Host": "models.example"}
    assert client.ask("/predict", body, headers).status == 200
    described = client.ask("/openapi.json", headers=headers)
    assert described.json["security"]
    assert "s3cret" not in described.text


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "LOCALHOST:9"}, 200),
        ({"Host": "[::1]:9"}, 200),
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),
        ({"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Authorization": "Bearer what-the-openai-client-needs"}, 200),
        ({"Host": "other.example:9", "Sec-Fetch-Site": "same-origin"}, 403),
        ({"Host": "127.0.0.1.other.example"}, 403),
        ({"Host": "["}, 403),
        ({"Host": "localhost:9", "Origin": "http://localhost:10"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "https://other.example", "Sec-Fetch-Site": "cross-site"}, 403),
    ],
    ids=json.dumps,
)
def test_with_no_key_other_sites_are_refused(client, headers, status):
    response = client.ask("/predict", {"inputs": ["a"]}, headers)
    assert response.status == status
    assert "Access-Control-Allow-Origin" not in response.headers


def test_a_link_from_another_site_opens_the_page(client):
    assert client.ask("/", headers={"Sec-Fetch-Site": "cross-site"}).status == 200
