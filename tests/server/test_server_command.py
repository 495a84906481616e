"""`sampan serve`."""

import argparse
import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys

import pytest

from sampan import pretrained
from sampan._server import listening
from sampan._server.access import Access
from sampan.cli import main
from servers import PATIENCE, Client, wait_until


@pytest.fixture(autouse=True)
def _no_key(monkeypatch):
    monkeypatch.delenv("SAMPAN_API_KEY", raising=False)


def refuses(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


@pytest.fixture
def busy(encoders):
    """A server's process, with an idle connection and a request that lacks its last byte."""
    folder = encoders / "embedder"
    command = [sys.executable, "-m", "sampan", "serve", folder, "--port=0", "--precision=int8"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run,
        contextlib.ExitStack() as stack,
    ):
        stack.callback(run.kill)
        client = Client(int(re.search(r"http://127\.0\.0\.1:(\d+)", run.stdout.readline())[1]))
        idle = stack.enter_context(contextlib.closing(client.connect()))
        idle.connect()
        body = json.dumps({"inputs": ["the boat"] * 2000}).encode()
        connection = client.send("/predict", body[:-1], {"Content-Length": str(len(body))})
        client.wait_for_queue(1)
        yield run, client, connection


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda one: one.name)
def test_a_signal_lets_the_requests_in_flight_finish(encoders, busy, number):
    run, client, connection = busy
    run.send_signal(number)
    wait_until(lambda: refuses(client.port))
    connection.send(b"}")
    (expected,) = pretrained.load(encoders / "embedder", "int8").embed(["the boat"]).tolist()
    assert client.receive(connection).json["outputs"] == [{"embedding": expected}] * 2000
    assert (run.communicate(timeout=PATIENCE)[1], run.returncode) == ("", 0)


def test_a_second_ctrl_c_drops_them(busy):
    run, client, connection = busy
    run.send_signal(signal.SIGINT)
    wait_until(lambda: refuses(client.port))
    run.send_signal(signal.SIGINT)
    with pytest.raises(ConnectionError):
        client.receive(connection)
    assert (run.communicate(timeout=PATIENCE)[1], run.returncode) == ("", 0)


@pytest.fixture
def started(monkeypatch):
    """Notes the addresses and the Services of commands, which bind nothing and return at once."""
    found = {}

    def bind(address):
        found["address"] = address.parts[:2]
        return contextlib.nullcontext()

    monkeypatch.setattr(listening.Address, "bind", bind)
    monkeypatch.setattr(listening, "serve", lambda *_: None)
    monkeypatch.setattr(
        "sampan._server.app.Service",
        lambda name, _, __, access, limits: (
            found.update(name=name, access=access, limits=limits) or argparse.Namespace(app=None)
        ),
    )
    return found


def test_the_defaults_and_the_limits(encoders, started):
    options = "--name mine --max-body-mb 1 --max-inputs 2 --max-characters 3 --max-steps 4"
    assert main(["serve", str(encoders / "embedder"), *options.split(), "--max-queue=5"]) == 0
    assert started == {
        "address": ("127.0.0.1", 8000),
        "name": "mine",
        "access": Access("", ("localhost", "127.0.0.1")),
        "limits": (1, 2, 3, 4, 5),
    }


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "0"])
def test_another_host_needs_a_key_or_consent(encoders, started, monkeypatch, capsys, host):
    command = ["serve", str(encoders / "embedder"), "--host", host]
    assert (main(command), started) == (1, {})
    assert "SAMPAN_API_KEY" in capsys.readouterr().err
    assert (main([*command, "--insecure"]), started["access"]) == (0, Access("", None))
    monkeypatch.setenv("SAMPAN_API_KEY", "s3cret\n")
    for more in ([], ["--insecure"]):
        assert (main(command + more), started["access"].key) == (0, "s3cret")


@pytest.mark.parametrize("key", ["", " ", "two words", "clé"])
def test_a_key_that_no_client_could_send_is_refused(started, monkeypatch, capsys, key):
    monkeypatch.setenv("SAMPAN_API_KEY", key)
    assert (main(["serve", "model.sampan"]), started) == (1, {})
    assert "SAMPAN_API_KEY must be" in capsys.readouterr().err


def test_a_port_in_use_is_refused_before_the_model_is_read(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", "absent.sampan", "--port", str(taken.getsockname()[1])]) == 1
    assert "another --port" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("contents", "cause"), [(None, "no such file"), ("a,b\n1,2\n", "cut short")]
)
def test_a_file_that_is_no_model(tmp_path, capsys, contents, cause):
    if contents:
        (tmp_path / "x.sampan").write_text(contents)
    assert main(["serve", os.fspath(tmp_path / "x.sampan"), "--port", "0"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line.replace(str(tmp_path), "")


def test_a_missing_package_names_the_extra(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert main(["serve", "model.sampan"]) == 1
    assert "pip install 'sampan[serve]'" in capsys.readouterr().err
