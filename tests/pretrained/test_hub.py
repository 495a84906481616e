"""Loading by name, from a hub of our own on loopback."""

import hashlib
import http.server
import json
import os
import shutil
import socket
import subprocess
import sys
import threading

import pytest

from sampan.pretrained import load
from tiny_encoders import write_json

COMMIT = "1" * 40
PROGRAM = """
import sys, sampan
try:
    print(sampan.pretrained.load(sys.argv[1], None, *sys.argv[2:]).embed(["the boat"]).tolist())
except sampan.Error as error:
    print(isinstance(error, OSError), error)
"""


class Handler(http.server.BaseHTTPRequestHandler):
    """Serves a folder as the main branch of own/tiny."""

    def do_GET(self):
        path, folder = self.path.partition("?")[0], self.server.folder
        self.server.requests.append(path)
        files = {str(f.relative_to(folder)): f for f in folder.rglob("*") if f.is_file()}
        if "/own/tiny" not in path:
            self.reply(b"", 404, "RepoNotFound")
        elif "/revision/" in path and not path.endswith("/main"):
            self.reply(b"", 404, "RevisionNotFound")
        elif "/tree/" in path:
            entries = [
                {"type": "file", "path": name, "size": file.stat().st_size, "oid": etag(file)}
                for name, file in files.items()
            ]
            self.reply(json.dumps(entries).encode())
        elif path.startswith("/api/"):
            self.reply(json.dumps({"id": "own/tiny", "sha": COMMIT}).encode())
        else:
            file = files[path.partition(f"/{COMMIT}/")[2]]
            self.reply(file.read_bytes(), tag=etag(file))

    do_HEAD = do_GET  # noqa: N815

    def reply(self, body, status=200, error="", tag=""):
        self.send_response(status)
        headers = {"Content-Length": len(body), "X-Repo-Commit": COMMIT, "X-Error-Code": error}
        for name, value in (headers | {"ETag": tag}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def etag(file):
    return hashlib.sha1(file.read_bytes()).hexdigest()


@pytest.fixture
def hub(tiny):
    tiny.add_modules(("Pooling", {"pooling_mode": "cls"}), ("Normalize", {}))
    (tiny.folder / "pytorch_model.bin").write_bytes(b"never needed")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.requests = tiny.folder, []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def run(hub, tmp_path):
    """The hub's client reads its settings on import, so each load needs a process."""

    def run(*arguments, port=hub.server_port, **variables):
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("HF_", "HUGGING")) and not name.lower().endswith("_proxy")
        }
        variables |= {"HF_HOME": str(tmp_path / "home"), "HF_ENDPOINT": f"http://127.0.0.1:{port}"}
        variables |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1"}
        command = [sys.executable, "-c", PROGRAM, *arguments]
        options = {"capture_output": True, "text": True}
        done = subprocess.run(command, env=inherited | variables, check=True, **options)
        return done.stdout + done.stderr

    return run


def test_a_model_is_fetched_once_and_without_spare_files(hub, run, tmp_path):
    expected = str(load(hub.folder).embed(["the boat"]).tolist())
    assert expected in run("own/tiny")
    assert not any("pytorch_model" in path for path in hub.requests)
    hub.requests.clear()
    assert run("own/tiny").strip() == expected
    assert hub.requests == []
    assert expected in run("own/tiny", "main")
    assert hub.requests == ["/api/models/own/tiny/revision/main"]

    # Other programs leave a cache with no list of the files.
    shutil.rmtree(tmp_path / "home" / "hub" / "models--own--tiny" / "trees")
    offline = run("own/tiny", HF_HUB_OFFLINE="1")
    assert expected in offline
    assert "those in the cache are taken to be all" in offline


def test_a_model_whose_encoder_lies_in_a_folder_is_fetched_once(hub, run, tiny):
    (tiny.folder / "0_BERT").mkdir()
    for name in ("config.json", "model.safetensors", "vocab.txt"):
        shutil.move(tiny.folder / name, tiny.folder / "0_BERT")
    tiny.add_modules(("Pooling", {"pooling_mode": "cls"}), folder="0_BERT")
    expected = str(load(hub.folder).embed(["the boat"]).tolist())
    assert expected in run("own/tiny")
    hub.requests.clear()
    assert (run("own/tiny").strip(), hub.requests) == (expected, [])


def test_a_file_s_name_that_the_client_refuses(run, tiny):
    (tiny.folder / "model.safetensors").unlink()
    write_json(tiny.folder / "model.safetensors.index.json", {"weight_map": {"a": "c:shard"}})
    assert "it names 'c:shard', which lies outside its folder" in run("own/tiny")


def test_an_unknown_name_or_revision(run):
    assert "True cannot load 'own/other': there is no such folder, and the hub" in run("own/other")
    assert "True cannot load 'own/tiny': the hub has no such revision" in run("own/tiny", "v9")


def test_no_network(hub, run):
    assert "not in the cache, and HF_HUB_OFFLINE forbids" in run("own/tiny", HF_HUB_OFFLINE="1")
    assert hub.requests == []
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "over the network failed" in run("own/tiny", port=closed.getsockname()[1])
