"""Calls between a cluster's processes: whole messages, slow and silent peers, and stopping."""

import contextlib
import multiprocessing
import socket
import threading

import numpy as np
import pytest
from certificates import make_authority
from cluster_processes import PATIENCE
from server_jobs import together

import sampan
from sampan._runtime.network import REAL
from sampan.cluster._rpc import acceptor, connection
from sampan.cluster._rpc.message import Message, MessageError, encode
from sampan.cluster._rpc.retry import wait_for
from sampan.cluster._rpc.security import Listening, Tls
from sampan.cluster._rpc.transport import Channel, Server, UnreachableError, complete

LIMIT = 16 << 20
LONG = Message({}, {"a": np.zeros(LIMIT // 2, np.uint8)})  # more than the sockets' buffers hold


@contextlib.contextmanager
def serving(handler=lambda request: request, tls=None, port=0, threads=8):
    listening = Listening(tls=tls, max_message_bytes=LIMIT)
    server = Server("test", {"do": handler}, listening, port, threads).start()
    try:
        yield server, Channel("test", server.address, tls)
    finally:
        server.stop()


def call(channel, timeout=PATIENCE, **fields):
    return channel.call("do", Message(fields), timeout).fields


def dial(server):
    return socket.create_connection(("127.0.0.1", server.port), PATIENCE)


def is_hung_up(peer):
    with contextlib.suppress(ConnectionResetError):
        while peer.recv(4096):
            pass
    return True


@contextlib.contextmanager
def dropping_packets():
    """Give an address at which a dial gets no answer, since its listener's queue is full."""
    with socket.create_server(("127.0.0.1", 0), backlog=0) as full:
        address = full.getsockname()
        with socket.create_connection(address, PATIENCE):
            yield address


def held_until(event):
    return lambda request: event.wait(PATIENCE) and request


def in_a_forked_child(action):
    child = multiprocessing.get_context("fork").Process(target=action)
    child.start()
    child.join(PATIENCE)
    assert child.exitcode == 0


@pytest.fixture(params=["plain", "TLS"])
def tls(request, tmp_path):
    return Tls.find(**make_authority(tmp_path, "ours")) if request.param == "TLS" else None


@pytest.fixture
def hurried(monkeypatch):
    monkeypatch.setattr(connection, "SILENCE_SECONDS", 1)
    monkeypatch.setattr(acceptor, "TICK_SECONDS", 0.02)


def test_two_servers_cannot_share_a_port():
    with serving() as (first, _), pytest.raises(sampan.Error, match="the port is in use"):
        Server("test", {}, Listening(), first.port)


def test_messages_arrive_whole_up_to_the_limit(tls):
    with serving(tls=tls) as (_, channel):
        with pytest.raises(MessageError, match="the limit is 16,777,216"):
            channel.call("do", Message({}, {"a": np.zeros(LIMIT, np.uint8)}), PATIENCE)
        for size in (0, 3, 4095, 16_384, 32_768, 131_071, 131_072, 1_000_001):
            numbers = np.arange(size)
            arrays = {"bytes": numbers.astype(np.uint8), "reals": numbers.astype(REAL)[None]}
            arrays |= {"strided": numbers[::3], "none": np.zeros((2, 0), REAL)}
            reply = channel.call("do", Message({"é": size}, arrays), PATIENCE)
            assert reply.fields == {"é": size}
            np.testing.assert_equal(reply.arrays, arrays)
            np.testing.assert_array_equal(reply.value("reals").view(), numbers)


def test_threads_share_a_channel_and_more_clients_than_threads_are_served(tls):
    with serving(tls=tls, threads=2) as (_, channel):
        callers = (lambda k=k: [call(channel, n=(k, n))["n"] for n in range(20)] for k in range(6))
        assert together(*callers) == [[[k, n] for n in range(20)] for k in range(6)]


def test_calls_to_several_servers_travel_together():
    both = threading.Barrier(2, timeout=PATIENCE)

    def meet(request):
        both.wait()
        return request

    with serving(meet) as (_, first), serving(meet) as (_, second):
        calls = [channel.start("do", LONG, PATIENCE) for channel in (first, second)]
        complete(calls)
        assert [one.result().arrays["a"].size for one in calls] == [LIMIT // 2] * 2


def test_a_slow_handler_is_waited_for_until_the_time_out(tls, hurried):
    never = threading.Event()
    with serving(lambda request: never.wait(1.3) or request, tls) as (_, channel):
        with pytest.raises(UnreachableError, match=r"did not answer within 0\.1 s"):
            call(channel, 0.1, n=1)
        assert call(channel, n=2) == {"n": 2}


def test_a_request_that_waits_for_a_thread_is_waited_for(tls, hurried):
    answer = threading.Event()
    with serving(held_until(answer), tls, threads=1) as (_, channel):
        calls = [channel.start("do", Message({"n": n}), PATIENCE) for n in range(2)]
        threading.Timer(1.5, answer.set).start()
        complete(calls)
        assert [one.result().fields["n"] for one in calls] == [0, 1]


def test_requests_do_not_pile_up_behind_handlers_that_are_stuck(tls):
    answer = threading.Event()
    with serving(held_until(answer), tls, threads=1) as (_, channel):
        for _ in range(100):  # they stay in the server's queue after their callers have given up
            with pytest.raises(UnreachableError) as caught:
                call(channel, 0.1)
            if "did not answer" not in str(caught.value):
                break
        caught.match(r"\(it is busy with 4 requests\)$")
        answer.set()
        assert wait_for("the server", lambda: call(channel, n=1), PATIENCE) == {"n": 1}


def test_a_server_that_is_frozen_is_given_up(hurried):
    frozen = Server("test", {}, Listening(), 0)  # the system accepts for it, but it never reads
    calls = [
        Channel("test", frozen.address).start("do", one, PATIENCE) for one in (Message(), LONG)
    ]
    complete(calls)
    for one in calls:
        with pytest.raises(UnreachableError, match="did not answer within 1 s"):
            one.result()
    frozen.stop()


def test_a_client_that_falls_silent_does_not_keep_its_thread(hurried):
    with serving(threads=1) as (server, channel), dial(server) as silent:
        silent.sendall(next(encode(LONG)))
        assert is_hung_up(silent)
        assert call(channel, n=1) == {"n": 1}


def test_clients_without_a_certificate_hold_no_thread_and_do_not_stay(
    tmp_path, hurried, monkeypatch
):
    monkeypatch.setattr(acceptor, "MOST_HANDSHAKES", 2)
    tls = Tls.find(**make_authority(tmp_path, "ours"))
    with serving(tls=tls, threads=1) as (server, channel):
        with dial(server) as oldest, dial(server), dial(server):
            assert call(channel, n=1) == {"n": 1}
            assert is_hung_up(oldest)
        monkeypatch.setattr(acceptor, "HANDSHAKE_SECONDS", 0)
        with dial(server) as late:
            assert is_hung_up(late)


def test_a_channel_follows_a_restarted_server(tls):
    with serving(tls=tls) as (server, channel):
        call(channel)
    with serving(tls=tls, port=server.port):
        assert call(channel, n=1) == {"n": 1}
    with pytest.raises(UnreachableError, match=r"\(Connection refused\)$"):
        call(channel)


def test_a_retry_begins_with_another_address_of_the_host(monkeypatch):
    with dropping_packets() as silent, serving() as (server, _):
        addresses = silent, ("127.0.0.1", server.port)
        found = [(socket.AF_INET, socket.SOCK_STREAM, 0, "", one) for one in addresses]
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: found)
        channel = Channel("test", server.address)
        with pytest.raises(UnreachableError, match="did not answer"):
            call(channel, 0.1)
        assert call(channel, n=1) == {"n": 1}


def test_a_name_may_end_with_a_dot(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMPAN_TLS_NAME", "job.")
    with serving(tls=Tls.find(**make_authority(tmp_path, "ours"))) as (_, channel):
        assert call(channel, n=1) == {"n": 1}


@pytest.mark.parametrize("name", ["other", ".job", "job..x"])
def test_a_certificate_must_have_the_name(tmp_path, monkeypatch, name):
    monkeypatch.setenv("SAMPAN_TLS_NAME", name)
    tls = Tls.find(**make_authority(tmp_path, "ours"))
    with serving(tls=tls) as (_, channel), pytest.raises(UnreachableError, match=f"'{name}'"):
        call(channel)


def test_a_forked_child_leaves_its_parent_s_connections_alone(tls):
    answer = threading.Event()
    with serving(held_until(answer), tls) as (_, channel):
        answer.set()
        call(channel)
        answer.clear()
        in_a_forked_child(lambda: channel.start("do", Message({"from": "child"}), PATIENCE))
        under_way = channel.start("do", Message({"from": "parent"}), PATIENCE)
        answer.set()
        assert under_way.result().fields == {"from": "parent"}
        answer.clear()
        under_way = channel.start("do", Message({"n": 1}), PATIENCE)
        in_a_forked_child(channel.close)
        answer.set()
        assert under_way.result().fields == {"n": 1}


def test_closing_a_channel_ends_a_dial():
    with dropping_packets() as (host, port):
        channel = Channel("test", f"{host}:{port}")
        under_way = channel.start("do", Message(), PATIENCE)
        channel.close()
        with pytest.raises(UnreachableError, match="cannot be reached"):
            under_way.result()


@pytest.mark.parametrize("side", ["server", "channel"])
def test_stopping_ends_the_calls_under_way(tls, side):
    arrived, ended = threading.Event(), threading.Event()

    def wait(request):
        arrived.set()
        ended.wait(PATIENCE)
        return request

    with serving(wait, tls) as (server, channel):

        def stop():
            arrived.wait(PATIENCE)
            server.stop() if side == "server" else channel.close()

        error, _ = together(lambda: call(channel), stop)
        ended.set()
        assert isinstance(error, UnreachableError)
        with pytest.raises(UnreachableError):
            call(channel)


def test_a_wrong_peer_is_named(tmp_path):
    tls = Tls.find(**make_authority(tmp_path, "ours"))
    with serving() as (plain, _), serving(tls=tls) as (secure, _):
        with pytest.raises(sampan.Error, match="is not a master of this Sampan"):
            call(Channel("master", plain.address))
        with pytest.raises(UnreachableError, match="Does it use TLS"):
            call(Channel("test", plain.address, tls))
        with pytest.raises(UnreachableError, match="If it requires TLS"):
            call(Channel("test", secure.address))
    with socket.create_server(("127.0.0.1", 0)) as web:
        under_way = Channel("test", f"127.0.0.1:{web.getsockname()[1]}").start("do", Message(), 60)
        with web.accept()[0] as peer, pytest.raises(UnreachableError, match="is not a test of"):  # noqa: PT012
            peer.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            under_way.result()
    for address in ("", "127.0.0.1", "127.0.0.1:65536", "127.0.0.1:http"):
        with pytest.raises(UnreachableError, match="not of the form host:port"):
            call(Channel("test", address))
