"""Calls between a cluster's processes: whole messages, slow and silent peers, and stopping."""

import contextlib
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
