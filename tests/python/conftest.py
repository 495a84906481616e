import gc

import pytest

import sampan
import sampan._runtime.flags


@pytest.fixture(autouse=True)
def _fresh_names_and_settings(monkeypatch):
    monkeypatch.setattr(sampan._errors, "_warned", set())
    monkeypatch.setattr(sampan._runtime.flags, "_given", {})
    sampan.init(seed=1, threads=0)
    with sampan.scope():
        yield


@pytest.fixture
def no_garbage():
    """For tests that count the engine's bytes, some of which earlier tests' garbage would hold."""
    gc.collect()
