"""Who may reach a server, and what bad or repeated requests can do to it."""

import copy
import io
import pickle
import socket
import ssl
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import server_cases as cases
from certificates import make_authority
from cluster_processes import PATIENCE, SAMPAN, free_ports
from hypothesis import given, settings
from hypothesis import strategies as st
from server_jobs import Line, serving

import sampan
from sampan import cli
from sampan._runtime.network import REAL
from sampan.cluster import _modes
from sampan.cluster._pserver.server_group import ServerGroup
from sampan.cluster._pserver.server_settings import ServerSettings
from sampan.cluster._pserver.shard_plan import BlockCyclic, Plan
from sampan.cluster._pserver.shard_service import SERVICE, ShardService
from sampan.cluster._pserver.strategy import open_strategy
from sampan.cluster._rpc.message import Message, MessageError, decode, encode
from sampan.cluster._rpc.security import Listening, Tls
from sampan.cluster._rpc.transport import Channel, Server, UnreachableError

BATCHES = cases.joined_batches()[:2]


def test_only_a_client_with_the_right_certificate_is_served(processes, tmp_path, monkeypatch):
    ours, theirs = make_authority(tmp_path, "ours"), make_authority(tmp_path, "theirs")
    port = free_ports()
    files = (f"--tls-{kind}={path}" for kind, path in ours.items())
    processes.start(*SAMPAN, "pserver", f"--port={port}", *files).wait_for_output("serving on")
    address = f"127.0.0.1:{port}"

    for tls in (None, Tls.find(**theirs), Tls.find(**(theirs | {"ca": ours["ca"]}))):
        with pytest.raises(UnreachableError, match="cannot be reached"):
            Channel(SERVICE, address, tls).call("status", Message(), PATIENCE)
    nameless = SimpleNamespace(client=ssl.create_default_context(cafile=ours["ca"]))
    with pytest.raises(UnreachableError, match="Does it use TLS"):
        Channel(SERVICE, address, nameless).call("status", Message(), PATIENCE)

    for kind, path in ours.items():
        monkeypatch.setenv(f"SAMPAN_TLS_{kind.upper()}", path)
    sampan.init(port=port)
    assert Line().train((1, 1)) == pytest.approx(0.2)
    monkeypatch.setenv("SAMPAN_TLS_NAME", "job")
    assert Line().train((1, 1)) == pytest.approx(0.2)
    monkeypatch.setenv("SAMPAN_TLS_NAME", "other-job")
    with pytest.raises(UnreachableError, match="cannot be reached"):
        Channel(SERVICE, address, Tls.find()).call("status", Message(), PATIENCE)


def test_beyond_loopback_a_server_needs_tls_or_consent(tmp_path):
    # These only choose addresses; nothing listens on them.
    files = make_authority(tmp_path, "ours")
    assert Listening.choose().hosts == Listening.choose(nics="lo").hosts == ("127.0.0.1",)
    for hosts in ("0.0.0.0", "::", "127.0.0.1, 192.0.2.1"):
        with pytest.raises(ValueError, match="beyond loopback"):
            Listening.choose(hosts)
    assert Listening.choose("0.0.0.0", insecure=True).hosts == ("0.0.0.0",)
    assert Listening.choose("0.0.0.0", tls=Tls.find(**files)).tls
    with pytest.raises(ValueError, match=r"interfaces are .*lo"):
        Listening.choose(nics="absent0")

    with pytest.raises(ValueError, match="SAMPAN_TLS_KEY"):
        Tls.find(files["cert"], None, files["ca"])
    with pytest.raises(ValueError, match="its own key"):
        Tls.find(**(files | {"key": make_authority(tmp_path, "theirs")["key"]}))


class BoundError(Exception):
    pass


@pytest.fixture
def eth0(monkeypatch):
    """Give a mock interface these addresses. A server raises BoundError in place of listening."""

    def bind(_, host, port):
        raise BoundError(host)

    def give(*addresses):
        entries = [
            SimpleNamespace(address=one, family=socket.AF_INET6 if ":" in one else socket.AF_INET)
            for one in addresses
        ]
        monkeypatch.setattr(psutil, "net_if_addrs", lambda: {"eth0": entries})

    monkeypatch.setattr(Server, "_bind", bind)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr(sampan._core, "set_thread_count", lambda _: None)
    give("192.0.2.1")
    return give


@pytest.mark.parametrize(
    "command",
    [
        "pserver",
        "pserver --nics=eth0",
        "pserver --listen=192.0.2.1",
        "pserver --index=0 --nics=eth0",
        "master --endpoints= --nics=eth0",
        "master --endpoints= --listen=192.0.2.1",
    ],
)
def test_no_command_goes_beyond_loopback_unasked(eth0, monkeypatch, capsys, command):
    monkeypatch.setenv("PADDLE_INIT_NICS", "eth0")
    for refusal in ([], ["--insecure=false"]):
        assert cli.main([*command.split(), *refusal]) == 1
        assert "goes beyond loopback" in capsys.readouterr().err
    with pytest.raises(BoundError, match=r"192\.0\.2\.1"):
        cli.main([*command.split(), "--insecure"])


def test_a_server_inside_a_trainer_does_not_either(eth0):
    sampan.init(start_pserver=True, nics="eth0")
    with pytest.raises(ValueError, match="--nics=eth0 goes beyond loopback"):
        Line()
    sampan.init(insecure=True)
    with pytest.raises(BoundError):
        Line()


def test_hosts_and_interfaces_may_have_only_ipv6(eth0, monkeypatch):
    eth0("fe80::1%eth0", "2001:db8::1")
    assert Listening.choose(nics="eth0", insecure=True).hosts == ("2001:db8::1",)
    eth0("fe80::1%eth0")
    with pytest.raises(ValueError, match="no address that others can dial"):
        Listening.choose(nics="eth0", insecure=True)
    names = {"six": ["::1"], "both": ["::1", "127.0.0.2"], "far": ["2001:db8::1"]}
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda name, *_, **__: [(0, 0, 0, "", (a, 0)) for a in names[name]]
    )
    assert Listening.choose("six,both").hosts == ("::1", "127.0.0.2")
    with pytest.raises(ValueError, match="beyond loopback"):
        Listening.choose("far")


def test_a_host_need_not_resolve_its_own_name(monkeypatch):
    def unknown(*_, **__):
        raise socket.gaierror

    monkeypatch.setattr(socket, "gethostname", lambda: "node1")
    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    assert Listening.choose("0.0.0.0", insecure=True).advertised_host() == "node1"


def test_damaged_bytes_are_an_error_and_never_a_pickle():
    good = b"".join(encode(Message({"a": 1}, {"b": np.zeros((2, 2)), "c": np.arange(3)})))
    bad = [good[:cut] for cut in range(len(good))]
    bad += [
        good + b"x",
        pickle.dumps(1),
        good.replace(b"<f8", b"|O8"),
        good.replace(b'"c"', b'"b"'),
    ]
    bad.append(good[:8] + (10**6).to_bytes(8, "little") + b"[" * 10**6)
    for data in bad:
        with pytest.raises(MessageError):
            decode([data])


@settings(max_examples=100)
@given(st.integers(1, 60), st.integers(1, 9), st.integers(1, 5), st.data())
def test_a_block_cyclic_layout_gives_every_unit_one_offset(units, block, owners, data):
    layout = BlockCyclic(units, block, owners)
    begin = data.draw(st.integers(0, units))
    end = data.draw(st.integers(begin, units))
    holders, places = layout.locate(np.arange(units))
    for owner in range(owners):
        own = [unit for unit in range(units) if unit // block % owners == owner]
        assert places[holders == owner].tolist() == list(range(layout.held(owner)))
        held, index = layout.part(owner, begin, end)
        wanted = [unit for unit in own if begin <= unit < end]
        assert np.arange(begin, end)[index].tolist() == wanted == [own[place] for place in held]


def test_each_shard_holds_about_its_share():
    records = [{"name": f"small {i}", "dims": [1, 100]} for i in range(8)]
    records += [{"name": "large", "dims": [400, 100]}]
    records += [{"name": "table", "dims": [10, 3], "sparse_update": True}]
    shardings = Plan.make(records, {}, range(4), [4, 5]).shardings.values()
    held = [sum(one.held_by(shard) * one.width for one in shardings) for shard in range(6)]
    assert held == [10200] * 4 + [15] * 2


@pytest.mark.parametrize(
    ("gradient", "words"),
    [
        (None, "is missing"),
        (np.zeros(0, REAL), r"has the shape \(0,\)"),
        (np.zeros(9, REAL), r"has the shape \(9,\)"),
    ],
)
def test_a_gradient_that_does_not_fit_is_refused_with_both_shapes(gradient, words):
    with serving():
        line = Line()
        line.train((1, 1))
        strategy = line.trainer._strategy
        fields = {"kind": "step", "round": strategy._round, "call": 0, "pass": 0, "edited": []}
        fields |= {"zero": [], "kept": {}, "samples": 1}
        request = Message(fields, {} if gradient is None else {"gradient/w": gradient})
        with pytest.raises(MessageError, match=rf"'w' has the shape \(1, 1\).*{words}"):
            strategy.group.ask("enter", {0: request})
        assert line.train((1, 1)) == pytest.approx(0.36)


class OpenServers:
    """Two servers with an index, which any trainer that is not local then uses."""

    def __init__(self, monkeypatch):
        self.services, self.servers = {}, {}
        for index in range(2):
            self.start(index)

        def elect(blank, initialise):
            if shards := blank():
                initialise(shards)

        def connect(state, *_):
            return open_strategy(state, ServerGroup(2, lambda i: self.servers[i].address), elect)

        monkeypatch.setattr(_modes, "connect", connect)

    def start(self, index, state=None):
        if index in self.servers:
            self.servers[index].stop()
        service = self.services[index] = ShardService(ServerSettings(), index)
        if state is not None:
            service.restore(io.BytesIO(state))
        self.servers[index] = Server(SERVICE, service.handlers, Listening(), 0).start()

    def state(self, index):
        stream = io.BytesIO()
        self.services[index].snapshot(stream)
        return stream.getvalue()

    def close(self):
        for server in self.servers.values():
            server.stop()


def after_each_call(monkeypatch, action):
    """Call `action(method, request)` when a reply has come, and before the trainer sees it."""
    start = Channel.start

    def watched(channel, method, request, *more):
        call = start(channel, method, request, *more)
        reply = call.result()

        def result():
            action(method, request)
            return reply

        call.result = result
        return call

    monkeypatch.setattr(Channel, "start", watched)


def lose_every_first_reply(monkeypatch):
    lost = set()

    def lose(method, request):
        key = method, request.fields["shard"]
        lost.symmetric_difference_update({key})
        if key in lost:
            raise UnreachableError("the reply was lost")

    after_each_call(monkeypatch, lose)
    monkeypatch.setattr("sampan.cluster._pserver.server_group._Backoff.after", lambda *_: None)


@pytest.mark.parametrize("settings", [{}, {"is_async": True}])
@pytest.mark.parametrize("sparse", [0, 1])
def test_a_repeated_request_is_applied_once(monkeypatch, settings, sparse):
    expected = cases.run("sparse/averaging", BATCHES, is_local=True)
    with serving(sparse=sparse):
        lose_every_first_reply(monkeypatch)
        cases.assert_same(cases.run("sparse/averaging", BATCHES, False, **settings), expected)


@pytest.mark.parametrize("case", ["sparse/lazy adam", "sparse/averaging", "sparse/pruning"])
def test_a_restored_server_goes_on_and_knows_what_it_has_applied(monkeypatch, case):
    expected = cases.run(case, BATCHES, is_local=True)
    servers = OpenServers(monkeypatch)

    seen = set()

    def restart(method, request):
        shard, number = request.fields["shard"], request.fields.get("number")
        if method == "push" and (shard, number) not in seen:
            seen.add((shard, number))
            servers.start(shard, servers.state(shard))
            raise UnreachableError("the server died before it could answer")

    after_each_call(monkeypatch, restart)
    cases.assert_same(cases.run(case, BATCHES, False), expected)
    for damaged in (
        servers.state(0)[:-1],
        servers.state(0).replace(b'"version":1', b'"version":2'),
    ):
        with pytest.raises(sampan.FormatError):
            servers.services[0].restore(io.BytesIO(damaged))
    servers.close()


def test_a_server_that_comes_back_empty_is_an_error_until_it_is_restored(monkeypatch):
    servers = OpenServers(monkeypatch)
    line = Line()
    line.train((1, 1))
    state = servers.state(0)
    servers.start(0)
    for trainer in (Line(), line):
        with pytest.raises(sampan.Error, match="server 0 has come back without its share"):
            trainer.train((1, 1))
    servers.start(0, state)
    assert line.train((1, 1)) == pytest.approx(0.36)
    servers.close()


def test_nobody_trains_on_a_server_before_its_first_checkpoint(monkeypatch):
    monkeypatch.setattr("sampan.cluster._pserver.shard_service.POLL_SECONDS", 0)
    servers, during = OpenServers(monkeypatch), []

    def save():
        request = Message(
            {"session": "other", "shard": 0, "plan": line.trainer._strategy.group.digest}
        )
        during.append(servers.services[0].handlers["status"](request).fields)

    servers.services[0]._on_initialised = save
    line = Line()
    assert line.train((1, 1)) == pytest.approx(0.2)
    assert during == [{"waiting": "a server to save its first checkpoint"}]
    servers.close()


WRONG = [None, -1, 2**70, float("nan"), "x", [[]], {"x": []}]


def spoilt(value):
    """Yield copies of JSON data, each with one part replaced."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            for replacement in (*WRONG, *spoilt(value[key])):
                other = copy.copy(value)
                other[key] = replacement
                yield other


def test_a_malformed_request_gets_an_error_and_changes_nothing(monkeypatch):
    servers, requests = OpenServers(monkeypatch), {}
    after_each_call(
        monkeypatch, lambda method, one: requests.update({(method, one.fields["shard"]): one})
    )
    cases.run("sparse/pruning", BATCHES, False)
    state, refused = servers.state(0), 0
    servers.close()
    for (method, shard), good in requests.items():
        if shard != 0:
            continue
        fields = good.fields | {"draft": False, "number": 10**6}
        bad = [Message(one, good.arrays) for one in spoilt(fields)]
        for name, array in good.arrays.items():
            for wrong in (
                array[:0],
                array.ravel()[1:],
                array.view(np.uint8),
                ~array.view(np.uint8),
            ):
                bad.append(Message(fields, good.arrays | {name: wrong}))
            bad.append(
                Message(fields, good.arrays | {name: array * 0 + np.array(-1).astype(array.dtype)})
            )
        for request in bad:
            service = servers.services[0] = ShardService(ServerSettings(), 0)
            if method != "create":
                service.restore(io.BytesIO(state))
            try:
                service.handlers[method](decode(encode(request)))
            except sampan.Error:  # any other would be a fault of the server's
                refused += 1
                assert servers.state(0) == state if method != "create" else not service.initialised
    assert refused > 400
