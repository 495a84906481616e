import paddle.fluid as fluid
import pytest

import sampan
from fluid.kit import Trial
from fluid.recorded import fresh_programs


@pytest.fixture(autouse=True)
def _fresh_programs_and_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CPU_NUM", "1")
    monkeypatch.setattr(sampan._errors, "_warned", set())
    with fresh_programs():
        yield


@pytest.fixture
def t():
    return Trial()


@pytest.fixture
def exe():
    return fluid.Executor(fluid.CPUPlace())
