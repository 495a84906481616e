"""The etcd layer and the servers' checkpoint files, on real etcd."""

import base64
import contextlib
import http.server
import json
import os
import socket
import threading
import zlib

import pytest
from certificates import as_strict_as_python_3_13, make_authority
from cluster_processes import free_ports, wait_until
from etcd_cluster import EtcdCluster, read_key

import sampan
from sampan.cluster._elastic.server_checkpoints import EtcdRecord, FileRecord, ServerCheckpoints
from sampan.cluster._etcd.client import Etcd, LeaseLostError
from sampan.cluster._etcd.lease import Lease
from sampan.cluster._rpc.transport import UnreachableError


@pytest.fixture
def etcd(endpoints):
    return Etcd(endpoints, 60)


@pytest.fixture
def lease(etcd):
    with Lease(etcd, 600) as held:
        assert held.claim("/ps/0", b"here")
        yield held


def test_members_that_are_down_or_silent_are_passed_over(endpoints, monkeypatch):
    job = endpoints.rpartition("/")[2]
    with socket.create_server(("127.0.0.1", 0)) as silent:
        dead = f"127.0.0.1:{free_ports()}/{job}, HTTP://127.0.0.1:{silent.getsockname()[1]}/{job}/"
        with pytest.raises(UnreachableError, match=r"refused.*did not answer within 0\.2 s"):
            sampan.master.client(dead, 0.2)
        etcd = Etcd(f"{dead},{endpoints},", 60)
        with monkeypatch.context() as patch:
            patch.setattr("sampan.cluster._etcd.client._FAIL_OVER_SECONDS", 1)
            etcd.connect()
        assert etcd.create("/key", b"first") == etcd.create("/key", b"second") == (b"first", 0)


@pytest.mark.parametrize(
    "text", ["", " , ", "ftp://a:1", "a:port", "a:99999", "a b", "a:1;b:2", "a/x,b/y", "me:pw@a:1"]
)
def test_wrong_endpoints(text):
    with pytest.raises(ValueError, match="etcd") as refusal:
        Etcd(text)
    assert "pw" not in str(refusal.value)


@contextlib.contextmanager
def answering(status, body):
    """Yield the address of a mock that gives one reply to every request."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (499, '{"code": 1, "message": "context canceled"}'),
        (499, '{"error": {"code": 1, "message": "context canceled"}}'),
        (429, '{"code": 8, "message": "etcdserver: too many requests"}'),
        (400, '{"code": 9, "message": "etcdserver: not leader"}'),
        (503, '{"code": 14, "message": "etcdserver: no leader"}'),
        (502, "<html><h1>502 Bad Gateway</h1></html>"),
        (429, "Slow down"),
        (504, ""),
        (522, "[]"),
    ],
)
def test_a_member_or_a_balancer_in_trouble_is_passed_over(endpoints, status, body):
    with answering(status, body) as address:
        with pytest.raises(UnreachableError, match=f"status {status}"):
            Etcd(address, 60).get("/key")
        both = f"{address}/{endpoints.rpartition('/')[2]},{endpoints}"
        assert Etcd(both, 60).create("/key", b"value") == (b"value", 0)


def test_what_is_not_etcd_is_an_error_at_once():
    with (
        answering(404, "404 page not found") as address,
        pytest.raises(sampan.Error, match=r"status 404.*the client port") as refusal,
    ):
        Etcd(address, 60).connect()
    assert not isinstance(refusal.value, UnreachableError)


def use_certificates(monkeypatch, family, files):
    for kind, path in files.items():
        monkeypatch.setenv(f"SAMPAN_{family}_{kind.upper()}", path)


def test_only_its_own_three_variables_switch_certificates(processes, tmp_path, monkeypatch):
    ours, theirs = make_authority(tmp_path, "ours"), make_authority(tmp_path, "theirs")
    endpoints = EtcdCluster(processes, tls=ours).endpoints()
    use_certificates(monkeypatch, "TLS", ours)
    monkeypatch.setenv("SAMPAN_ETCD_SERVICE_PORT", "2379")  # for a service named sampan-etcd
    assert Etcd(endpoints, 60).get("/key") is None
    as_strict_as_python_3_13(monkeypatch)
    assert Etcd(endpoints, 60).get("/key") is None
    use_certificates(monkeypatch, "ETCD", ours | {"ca": theirs["ca"]})
    with pytest.raises(UnreachableError, match="certificate verify failed"):
        Etcd(endpoints, 60).get("/key")
    with pytest.raises(ValueError, match="SAMPAN_ETCD_CA is set, but"):
        Etcd(endpoints.replace("https", "http"))


def require_passwords(etcd):
    """Add a user "job", who may use the keys under /job/."""
    keys = {"key": "/job/", "range_end": "/job0"}
    span = {name: base64.b64encode(key.encode()).decode() for name, key in keys.items()}
    for name in ("root", "job"):
        etcd.request("/auth/user/add", {"name": name, "password": f"{name}'s secret"})
        etcd.request("/auth/role/add", {"name": name})
        etcd.request("/auth/user/grant", {"user": name, "role": name})
    etcd.request("/auth/role/grant", {"name": "job", "perm": {"permType": "READWRITE", **span}})
    etcd.request("/auth/enable", {})


@pytest.mark.parametrize("secure", [False, True])
def test_a_user_logs_in_and_does_so_again_after_a_restart(processes, tmp_path, monkeypatch, secure):
    files = make_authority(tmp_path, "ours", "O=no common name") if secure else {}
    use_certificates(monkeypatch, "ETCD", files)
    cluster = EtcdCluster(processes, tls=files, flags=["--bcrypt-cost=4"])
    endpoints = cluster.endpoints("job")
    require_passwords(Etcd(endpoints, 60))
    with pytest.raises(sampan.Error, match="Set SAMPAN_ETCD_USER"):
        Etcd(endpoints, 60).connect()
    monkeypatch.setenv("SAMPAN_ETCD_USER", "job")
    with pytest.raises(ValueError, match="set both"):
        Etcd(endpoints)
    monkeypatch.setenv("SAMPAN_ETCD_PASSWORD", "mistyped")
    with pytest.raises(sampan.Error, match="Check SAMPAN_ETCD_USER") as refusal:
        Etcd(endpoints, 60).connect()
    assert "mistyped" not in str(refusal.value)

    monkeypatch.setenv("SAMPAN_ETCD_PASSWORD", "job's secret")
    with pytest.raises(sampan.Error, match="needs a role"):
        Etcd(cluster.endpoints("another"), 60).connect()
    etcd = Etcd(endpoints, 60)
    with Lease(etcd, 600) as lease:
        assert lease.claim("/lock", b"")
        lease.advance("/lock", "/state", None, {"/state": b"1"})
        cluster.restart(0)
        wait_until(lambda: read_key(endpoints, "/state"), "etcd's return")
        etcd._token = "lapsed.1"
        lease.advance("/lock", "/state", b"1", {"/state": b"2"})
        assert etcd.request("/lease/keepalive", {"ID": lease.id})["result"]["TTL"] == "600"
        etcd.compact(1)
    assert (etcd.get("/state"), etcd.get("/lock")) == (b"2", None)


def test_a_certificate_with_a_name_is_refused_with_the_cure(processes, tmp_path, monkeypatch):
    use_certificates(monkeypatch, "ETCD", files := make_authority(tmp_path, "ours"))
    etcd = Etcd(EtcdCluster(processes, tls=files, flags=["--bcrypt-cost=4"]).endpoints(), 60)
    require_passwords(etcd)
    with pytest.raises(sampan.Error, match="one without a common name"):
        etcd.connect()


def test_old_revisions_do_not_fill_etcd(processes, monkeypatch):
    monkeypatch.setattr("sampan.cluster._etcd.lease._KEPT_REVISIONS", 10)
    cluster = EtcdCluster(processes, flags=[f"--quota-backend-bytes={8 << 20}"])
    with Lease(Etcd(cluster.endpoints(), 60), 600) as lease:
        assert lease.claim("/lock", b"")
        old = None
        for number in range(500):  # twice the quota
            lease.advance("/lock", "/state", old, {"/state": (old := b"%32768d" % number)})


def test_listing_is_paged_and_keeps_to_its_folder_and_job(etcd, endpoints):
    wanted = {f"{number:02}": b"x" * number for number in range(25)}
    etcd.change({f"/a/{name}": value for name, value in wanted.items()} | {"/a0": b"other"}, [])
    assert list(etcd.items("/a/", 10)) == list(wanted.items())
    assert not list(Etcd(endpoints + "2", 60).items("/a/"))


def test_a_lease_that_etcd_dropped_is_lost_and_frees_its_key(etcd):
    with Lease(etcd, 2) as first, Lease(etcd, 600) as second:
        assert [held.claim("/key", b"same") for held in (first, first, second)] == [
            True,
            True,
            False,
        ]
        etcd.request("/lease/revoke", {"ID": first.id})
        assert second.claim("/key", b"same")
        with pytest.raises(LeaseLostError, match="lapsed"):
            first.wait_for("nothing", lambda: None)
        with pytest.raises(LeaseLostError):
            first.advance("/key", "/state", None, {"/state": b"1"})
    assert etcd.get("/key") is etcd.get("/state") is None


def test_a_write_whose_answer_is_lost_counts_once_even_if_it_arrives_again(
    etcd, lease, monkeypatch
):
    send, unanswered = etcd.request, []

    def lose_first_answer(path, body, timeout=None):
        reply = send(path, body, timeout)
        if not unanswered:
            unanswered.append((path, body))
            raise UnreachableError("no answer")
        return reply

    monkeypatch.setattr(etcd, "request", lose_first_answer)
    lease.advance("/ps/0", "/state", None, {"/state": b"1", "/task": b"pending"})
    lease.advance("/ps/0", "/state", b"1", {"/state": b"2", "/task": None})
    send(*unanswered[0])
    assert (etcd.get("/state"), etcd.get("/task")) == (b"2", None)


def restored(root, record):
    found = []
    ServerCheckpoints(str(root), 0, record).restore(lambda stream: found.append(stream.read()))
    return found


def files_in(root):
    return sorted(root.glob("server-0-*/*"))


@pytest.fixture(params=["etcd", "file"])
def record(request, tmp_path):
    if request.param == "file":
        return FileRecord(str(tmp_path), 0)
    return EtcdRecord(request.getfixturevalue("lease"), 0)


def test_a_crash_at_any_step_leaves_a_usable_checkpoint(tmp_path, record, monkeypatch):
    def crash(*_):
        raise OSError("crash")

    def save(content):
        checkpoints = ServerCheckpoints(str(tmp_path), 0, record)
        checkpoints.restore(lambda stream: None)
        return checkpoints.save(lambda stream: stream.write(content))

    assert restored(tmp_path, record) == []
    save(b"old")
    for owner, step, left in [
        (os, "fsync", b"old"),
        (record, "replace", b"old"),
        (os, "remove", b"new"),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(owner, step, crash)
            with pytest.raises(OSError, match="crash"):
                save(b"new")
        assert restored(tmp_path, record) == [left]
    path = save(b"last")
    assert list(map(str, files_in(tmp_path))) == [path]
    note = json.loads(record.read())
    assert note.keys() == {"uuid", "path", "crc32", "timestamp"}
    assert (note["path"], note["crc32"]) == (path, zlib.crc32(b"last"))


def test_a_damaged_or_missing_checkpoint_is_never_loaded(tmp_path, record):
    ServerCheckpoints(str(tmp_path), 0, record).save(lambda stream: stream.write(b"values"))
    (file,) = files_in(tmp_path)
    for damage in (lambda: file.write_bytes(b"valuez"), file.unlink):
        damage()
        with pytest.raises(sampan.FormatError, match=f"{file.name}.* which {record.name} names"):
            ServerCheckpoints(str(tmp_path), 0, record).restore(pytest.fail)
    record.replace(record.read(), b'{"path": "elsewhere", "crc32": 0}')
    with pytest.raises(sampan.FormatError, match="not one that Sampan wrote"):
        restored(tmp_path, record)


def test_a_replaced_server_and_another_job_leave_a_checkpoint_alone(tmp_path, etcd, lease):
    old = ServerCheckpoints(str(tmp_path / "a"), 0, EtcdRecord(lease, 0))
    old.save(lambda stream: stream.write(b"kept"))
    etcd.change({"/ps/0": b"its replacement"}, [])
    with pytest.raises(LeaseLostError):
        old.save(lambda stream: stream.write(b"too late"))
    other_job = ServerCheckpoints(str(tmp_path / "a"), 0, FileRecord(str(tmp_path), 0))
    other_job.save(lambda stream: stream.write(b"other"))
    (tmp_path / "a").rename(tmp_path / "mounted elsewhere")
    assert restored(tmp_path / "mounted elsewhere", EtcdRecord(lease, 0)) == [b"kept"]
