"""The etcd layer and the servers' checkpoint files, on real etcd."""

import json
import os
import socket
import zlib

import pytest
from cluster_processes import free_ports

import sampan
from sampan.cluster._etcd import Etcd, LeaseLostError
from sampan.cluster._etcd_lease import Lease
from sampan.cluster._server_checkpoints import EtcdRecord, FileRecord, ServerCheckpoints
from sampan.cluster._transport import UnreachableError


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
            patch.setattr("sampan.cluster._etcd._FAIL_OVER_SECONDS", 1)
            etcd.connect()
        assert etcd.create("/key", b"first") == etcd.create("/key", b"second") == (b"first", 0)


@pytest.mark.parametrize(
    "text", ["", " , ", "ftp://a:1", "a:port", "a:99999", "a b", "a:1;b:2", "a/x,b/y", "me:pw@a:1"]
)
def test_wrong_endpoints(text):
    with pytest.raises(ValueError, match="etcd") as refusal:
        Etcd(text)
    assert "pw" not in str(refusal.value)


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
        with pytest.raises(sampan.FormatError, match=f"{file.name}.* delete {record.name}"):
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
