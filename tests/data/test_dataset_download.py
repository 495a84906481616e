"""The cache of downloads, with a loopback server."""

import hashlib
import http.server
import threading
from pathlib import Path

import pytest

from sampan import dataset
from sampan.dataset import common, uci_housing

CONTENT = b"1 " * 14
MD5 = hashlib.md5(CONTENT).hexdigest()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        status, body, length = self.server.replies.pop(0)
        self.send_response(status)
        self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(body)


GOOD, CUT = (200, CONTENT, len(CONTENT)), (200, CONTENT[:5], len(CONTENT))
WRONG, ABSENT = (200, b"<html>", 6), (404, b"", 0)


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(common, "DATA_HOME", str(tmp_path))
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/files/a.data"
        server.replies = []
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def test_a_download_is_retried_and_then_cached(server, tmp_path, capsys):
    server.replies = [CUT, WRONG, GOOD, ABSENT]
    path = common.download(server.url, "mine", MD5)
    assert Path(path) == tmp_path / "mine" / "a.data"
    assert capsys.readouterr().out == f"Cache file {path} not found, downloading {server.url}\n"
    assert common.download(server.url, "mine", MD5.upper()) == path
    assert common.md5file(path) == MD5
    assert server.replies == [ABSENT]


@pytest.mark.parametrize(("reply", "cause"), [(ABSENT, "404"), (WRONG, f"not {MD5}")])
def test_a_failure_says_where_to_put_the_file(server, tmp_path, reply, cause):
    server.replies = [reply] * 3 + [GOOD]
    with pytest.raises(RuntimeError, match=rf"{cause}.*save it as .*mine/a\.data"):
        common.download(server.url, "mine", MD5)
    assert not list((tmp_path / "mine").iterdir())


def test_a_users_own_copy_is_kept_and_can_be_accepted(server, tmp_path, monkeypatch):
    monkeypatch.setattr(uci_housing, "URL", server.url)
    path = tmp_path / "uci_housing" / "a.data"
    path.parent.mkdir()
    path.write_bytes(CONTENT)
    with pytest.raises(RuntimeError, match=f"set sampan.dataset.uci_housing.MD5 = '{MD5}'"):
        uci_housing.test()
    with pytest.raises(RuntimeError, match=f"pass md5sum='{MD5}'"):
        common.download(server.url, "uci_housing", "0" * 32)
    assert path.read_bytes() == CONTENT
    monkeypatch.setattr(uci_housing, "MD5", MD5)
    assert len(list(uci_housing.test()())) == 1


@pytest.mark.parametrize(
    ("module", "names"),
    [
        (
            dataset.conll05,
            ["conll05st-tests.tar.gz", "emb", "targetDict.txt", "verbDict.txt", "wordDict.txt"],
        ),
        (dataset.wmt14, ["wmt14.tgz"]),
    ],
)
def test_moved_data_sets_keep_their_names_in_the_cache(module, names, monkeypatch, tmp_path):
    asked = []

    def record(url, *_):
        asked.append(url)
        return tmp_path / "empty"

    (tmp_path / "empty").touch()
    monkeypatch.setattr(common, "download", record)
    module.fetch()
    assert all(url.startswith("https://paddlemodels.bj.bcebos.com/") for url in asked)
    assert sorted(url.rpartition("/")[2] for url in asked) == names


def test_fetch_all_visits_every_module(monkeypatch):
    calls = []
    for name in set(dataset.__all__) - {"common", "voc2012"}:
        monkeypatch.setattr(getattr(dataset, name), "fetch", lambda name=name: calls.append(name))
        if name not in ("flowers", "mq2007"):
            monkeypatch.setattr(getattr(dataset, name), "convert", calls.append)
    common.fetch_all()
    common.fetch_all_recordio("out")
    assert len(set(calls)) == 11 + 9
    assert {"flowers", "out/wmt14"} < set(calls)
