import signal

import pytest

import sampan
import sampan._flags

# A shell starts background jobs with Ctrl-C ignored, and Python then leaves it so.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _fresh_names_and_settings(monkeypatch):
    monkeypatch.setattr(sampan._errors, "_warned", set())
    monkeypatch.setattr(sampan._flags, "_given", {})
    sampan.init(seed=1, threads=0)
    with sampan.scope():
        yield
