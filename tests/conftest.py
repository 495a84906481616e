"""What keeps every suite's results apart from chance, the order of tests and the machine's load."""

import contextlib
import gc
import os
import random
import signal

import numpy as np
import pytest

# A shell starts background jobs with Ctrl-C ignored. Python leaves it so, and children inherit it.
signal.signal(signal.SIGINT, signal.default_int_handler)

with contextlib.suppress(ImportError):  # the kit for a GPU has none
    from hypothesis import HealthCheck, settings

    settings.register_profile(
        "steady",
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
    settings.load_profile("steady")


@pytest.fixture(autouse=True)
def _fresh_names_and_settings(request):
    """For the suites of `make test`. Each of the others has a conftest.py that sets it up."""
    if f"tests/{request.path.parent.name}" not in request.config.getini("testpaths"):
        yield
        return
    import sampan._runtime.flags

    monkeypatch = request.getfixturevalue("monkeypatch")
    monkeypatch.setattr(sampan._errors, "_warned", set())
    monkeypatch.setattr(sampan._runtime.flags, "_given", {})
    sampan.init(seed=1, threads=0)
    with sampan.scope():
        yield


@pytest.fixture
def no_garbage():
    """For tests that count the engine's bytes, some of which earlier tests' garbage would hold."""
    gc.collect()


def pytest_runtest_setup(item):
    if item.get_closest_marker("large") and not os.environ.get("SAMPAN_LARGE"):
        pytest.skip("takes minutes or gigabytes: make test-large")
    # Readers shuffle with the first of these, and images are cropped with the second.
    random.seed(1)
    np.random.seed(1)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _failed_if_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _failed_if_skipped((yield))


def _failed_if_skipped(report):
    if report.skipped and os.environ.get("SAMPAN_NO_SKIPS") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"{report.longrepr[2]} (a failure under SAMPAN_NO_SKIPS)"
    return report


def pytest_make_parametrize_id(val, argname):
    """Keep bytes out of test names: archives hold the time, and workers must agree on the names."""
    return argname if isinstance(val, bytes) else None
