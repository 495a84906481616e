import sys

import pytest
from v1_runs import Workspace

import sampan
from sampan._runtime import flags


@pytest.fixture
def work(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(flags, "_given", {})
    monkeypatch.setattr(flags, "_seed", 1)
    with sampan.scope():
        yield Workspace(capsys)
    sys.modules.pop("data", None)
