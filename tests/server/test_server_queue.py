"""Batches, and the limits on the queue."""

import json
import socket

import pytest

from sampan._server import admission, batching
from sampan._server.listening import Address
from servers import wait_until


def enqueue(client, bodies):
    """Send requests behind one that runs, so that they wait in this order."""
    connections = []
    for count, body in enumerate(bodies, 1):
        connections.append(client.send("/predict", body))
        # The metric would count a request that is still being read.
        wait_until(lambda count=count: len(client.service._batcher._waiting) == count)
    return connections


def test_a_lone_request_runs_alone_and_waiting_ones_together(serve, shouter):
    client = serve(shouter)
    first = shouter.occupy(client)
    waiting = enqueue(client, [{"inputs": texts} for texts in (["a", "b"], ["c"], ["d", "e"])])
    assert client.ask("/health").json == {"status": "ok"}
    shouter.released.set()
    found = [client.receive(one).json["outputs"] for one in (first, *waiting)]
    assert found == [["WAIT"], ["A", "B"], ["C"], ["D", "E"]]
    assert shouter.batches == [["wait"], ["a", "b", "c", "d", "e"]]
    assert client.metric("sampan_batch_inputs_count") == 2
    assert client.metric("sampan_batch_inputs_sum") == 6


def test_only_requests_with_the_same_arguments_share_a_batch(serve, shouter):
    client = serve(shouter)
    first = shouter.occupy(client)
    asked = [("abc", 1), ("def", 2), ("ghi", 1), ("jkl", 2)]
    waiting = enqueue(client, [{"inputs": [text], "top": top} for text, top in asked])
    shouter.released.set()
    found = [client.receive(one).json["outputs"][0] for one in (first, *waiting)]
    assert found == ["WAIT", "A", "DE", "G", "JK"]
    assert shouter.batches[1:] == [["abc", "ghi"], ["def", "jkl"]]


@pytest.mark.parametrize("fault", ["bug", "panic", "lost"])
def test_a_failing_request_fails_no_other_of_its_batch(serve, shouter, fault):
    client = serve(shouter)
    first = shouter.occupy(client)
    inputs = [["a"], ["b", "bad"], ["c"], [fault], ["d"]]
    waiting = enqueue(client, [{"inputs": texts} for texts in inputs])
    shouter.released.set()
    _, a, bad, c, bug, d = map(client.receive, (first, *waiting))
    assert len(shouter.batches[1]) == 6
    assert [one.json["outputs"] for one in (a, c, d)] == [["A"], ["C"], ["D"]]
    assert (bad.status, bad.json["error"]) == (400, "text 1 is bad")
    assert (bug.status, bug.json["error_type"]) == (500, "Backend")
    assert "secret" not in bug.text
    assert client.metric("sampan_requests_total", route="/predict", status="200") == 4


def test_a_short_request_gets_its_turn_within_a_long_one(serve, shouter):
    client, texts = serve(shouter), ["wait", *map(str, range(2000))]
    long = client.send("/predict", {"inputs": texts})
    wait_until(shouter.entered.is_set)
    (short,) = enqueue(client, [{"inputs": ["short"]}])
    shouter.released.set()
    assert client.receive(long).json["outputs"] == ["WAIT", *texts[1:]]
    assert client.receive(short).json["outputs"] == ["SHORT"]
    assert shouter.batches[1][0] == "short"
    assert max(map(len, shouter.batches)) <= batching.SLICE_INPUTS + 1


def test_an_error_counts_inputs_from_the_start_of_the_request(serve, shouter):
    response = serve(shouter).ask("/predict", {"inputs": ["a"] * 1500 + ["bad"]})
    assert (response.status, response.json["error"]) == (400, "text 1500 is bad")


def test_the_work_of_a_client_that_left_is_dropped(serve, shouter):
    client = serve(shouter)
    first = shouter.occupy(client)
    gone, kept = enqueue(client, [{"inputs": ["gone"]}, {"inputs": ["kept"]}])
    gone.close()
    client.wait_for_queue(2)
    first.close()  # while its batch runs
    client.wait_for_queue(1)
    shouter.released.set()
    assert client.receive(kept).json["outputs"] == ["KEPT"]
    assert shouter.batches == [["wait"], ["kept"]]


def test_a_full_queue_gives_503_until_it_has_room(serve, shouter):
    client = serve(shouter, queue=2)
    held = [shouter.occupy(client), *enqueue(client, [{"inputs": ["a"]}])]
    refused = client.ask("/predict", {"inputs": ["b"]})
    assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
    assert "--max-queue" in refused.json["error"]
    shouter.released.set()
    assert [client.receive(one).status for one in held] == [200, 200]
    assert client.predict(["b"]) == ["B"]


@pytest.mark.parametrize("limit", ["requests", "bytes"])
def test_rerank_gives_429_for_a_full_queue(serve, encoders, monkeypatch, limit):
    monkeypatch.setattr(admission, "QUEUED_BODIES", 0)
    client = serve(encoders / "reranker", queue=0 if limit == "requests" else 1)
    paths = client.ask("/openapi.json").json["paths"]
    for path, status in ("/rerank", 429), ("/predict", 503):
        refused = client.ask(path, {})
        assert (refused.status, refused.json["error_type"]) == (status, "Overloaded")
        assert refused.headers["Retry-After"] == "1"
        assert paths[path]["post"]["responses"].keys() & {"429", "503"} == {str(status)}


def test_the_bytes_in_the_queue_are_limited(serve, shouter, monkeypatch):
    monkeypatch.setattr(admission, "QUEUED_BODIES", 1)
    client, body = serve(shouter, body_mb=1), '{"inputs": ["wait"]}'.ljust(600_000)
    held = client.send("/predict", body)
    wait_until(shouter.entered.is_set)
    assert client.ask("/predict", body).status == 503
    shouter.released.set()
    assert client.receive(held).status == 200
    assert client.ask("/predict", body).status == 200


def test_a_body_may_be_as_large_as_the_limit(serve, shouter):
    client, body = serve(shouter, body_mb=1), b'{"inputs": ["a"]}'.ljust(1 << 20)
    assert client.ask("/predict", body).json == {"outputs": ["A"]}
    for too_large in (body + b" ", iter([body, b" "])):  # the second has no Content-Length
        response = client.ask("/predict", too_large)
        assert response.status == 413
        assert "1 MiB" in response.json["error"]


def test_a_client_that_reads_only_after_sending_sees_the_refusal(serve, shouter):
    response = serve(shouter).ask("/predict", b" " * (30 << 20), {"Connection": "close"})
    assert response.status == 413


@pytest.mark.parametrize(("length", "status"), [(10**12, 413), (100, 408)])
def test_a_body_that_never_comes(serve, shouter, monkeypatch, length, status):
    monkeypatch.setattr(admission, "BODY_SECONDS", 0.05)
    client = serve(shouter)
    assert client.ask("/predict", b"{", {"Content-Length": str(length)}).status == status
    client.wait_for_queue(0)


def test_a_client_may_leave_in_the_middle_of_its_body(serve, shouter):
    client = serve(shouter)
    connection = client.send("/predict", b"{", {"Content-Length": "100"})
    client.wait_for_queue(1)
    connection.close()
    client.wait_for_queue(0)
    assert client.metric("sampan_requests_total", status="500") == 0


def test_a_connection_serves_many_requests_even_after_a_refusal(serve, shouter):
    connection = serve(shouter, body_mb=1).connect()
    connection.connect()
    first = connection.sock
    for body, status in [(" " * (2 << 20), 413), ("{", 400), (json.dumps({"inputs": []}), 200)]:
        connection.request("POST", "/predict", body)
        response = connection.getresponse()
        assert (response.status, bool(response.read())) == (status, True)
    assert connection.sock is first
    connection.close()


def test_responses_are_not_held_back_by_nagle_s_algorithm():
    """asyncio turns it off only on the sockets that name their protocol."""
    with Address.resolve("127.0.0.1", 0).bind() as listener:
        assert listener.proto == socket.IPPROTO_TCP
