"""Fuzz targets for what peers send. test_fuzzed_parsers.py says what a target is."""

import asyncio
import json

import numpy as np

import sampan
from file_layout import VERSION_1
from fuzzing import damaged_bytes, damaged_json, damaged_text
from sampan._server import loading
from sampan._server.access import Access
from sampan._server.app import Service
from sampan._server.limits import Limits
from sampan.cluster._rpc import message
from tiny_encoders import Tiny
from tiny_estimators import INPUTS, write_estimators

HEADERS = {
    "host": "[::1]:8000",
    "origin": "http://[::1]:8000",
    "authorization": "Bearer key",
    "content-type": "application/json",
}


async def _post(app, path, headers, body):
    """Call the application as uvicorn does, and return the status and the response's JSON."""
    arriving, sent = asyncio.Queue(), []
    arriving.put_nowait({"type": "http.request", "body": body})
    scope = {"type": "http", "method": "POST", "path": path, "query_string": b""}
    scope["headers"] = [(name.encode(), value.encode()) for name, value in headers.items()]

    async def send(event):
        sent.append(event)

    await app(scope, arriving.get, send)
    return sent[0]["status"], json.loads(b"".join(x.get("body", b"") for x in sent) or "null")


def http_requests(folder):
    write_estimators(folder)
    Tiny(folder / "reranker", head="sequence", labels=["LABEL_0"])
    Tiny(folder / "tagger", head="token")
    requests = [(name, "/predict", {"inputs": inputs}) for name, inputs in INPUTS.items()]
    embedding = {"input": ["a", "the boat"], "model": "m", "encoding_format": "base64"}
    ranking = {"query": "boat", "texts": ["a", "rice " * 200], "truncation_direction": "Right"}
    requests += [
        ("Recommender", "/predict", {"inputs": [1], "top": 2}),
        ("TextClassifier", "/predict", {"inputs": [{"text": "fine"}], "top": 2}),
        (VERSION_1 / "model.sampan", "/predict", {"inputs": [{"words": [1, 4]}, {"words": []}]}),
        ("tagger", "/predict", {"inputs": ["the boat", ""]}),
        ("tagger", "/v1/embeddings", embedding | {"dimensions": 3, "user": "me"}),
        ("reranker", "/predict", {"inputs": ["a", ["the", "boat"]], "top": 1}),
        ("reranker", "/rerank", ranking | {"truncate": True, "return_text": True}),
    ]
    cases = []
    for number, (name, path, body) in enumerate(requests):
        access, loaded = Access("key" * (number % 2)), loading.load(str(folder / name), None)
        cases.append((Service("m", *loaded, access, Limits()).app, path, body))

    def run(chance):
        app, path, given = chance.choice(cases)
        headers, body, way = dict(HEADERS), json.dumps(given).encode(), chance.random()
        if way < 0.75:
            body = json.dumps(damaged_json(given, chance)).encode()
        elif way < 0.85:
            body = damaged_bytes(body, chance)
        elif way < 0.9:
            path = "/" + damaged_text(path[1:], chance)
        else:
            name = chance.choice(list(headers))
            headers[name] = damaged_text(headers[name], chance)
        status, content = asyncio.run(_post(app, path, headers, body))
        assert status in (200, 307, 400, 401, 403, 404, 405, 413)
        if status >= 400:
            raise sampan.DataError(str(content["error"]))

    return run


def cluster_messages(_):
    arrays = {"a": np.ones((2, 3), "<f4"), "b": np.arange(3), "c": np.zeros(0, np.uint8)}
    whole = b"".join(message.encode(message.Message({"method": "push", "step": 3}, arrays)))
    end = 16 + int.from_bytes(whole[8:16], "little")

    def run(chance):
        table = json.dumps(damaged_json(json.loads(whole[16:end]), chance)).encode()
        framed = whole[:8] + len(table).to_bytes(8, "little") + table + whole[end:]
        data = chance.choice([framed, damaged_bytes(whole, chance)])
        cut = chance.randint(1, max(len(data) - 1, 1))
        found = message.decode([data[:cut], data[cut:]], 1 << 20)
        assert sum(array.nbytes for array in found.arrays.values()) < len(data)
        found.get("method", str), found.count("step"), found.value("a")

    return run


TARGETS = [http_requests, cluster_messages]
