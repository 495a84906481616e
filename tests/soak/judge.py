"""Runs each seed in two processes, the engine as it is and its plainest form, and compares them."""

import collections
import contextlib
import faulthandler
import logging
import multiprocessing
import os
import resource
import traceback
from unittest import mock

import numpy as np

from sampan import _core
from soak.batches import Expect
from soak.trial import observe

PLAIN = {"SAMPAN_ISA": "plain", "SAMPAN_DISABLE_PASSES": "all"}
TOLERANCE = 1e-3
NUDGES = 4
SECONDS_FOR_A_SEED = 600
MOST_BYTES = 3 << 30


def _serve(connection):
    assert os.environ.get("SAMPAN_ISA") != "plain" or _core.backend_name() == "plain"
    faulthandler.enable()
    logging.disable(logging.INFO)  # the rows of print layers would bury a sanitizer's report
    if "asan" not in os.environ.get("LD_PRELOAD", ""):  # it reserves terabytes of addresses
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    with contextlib.suppress(EOFError):
        while True:
            request = connection.recv()
            faulthandler.dump_traceback_later(SECONDS_FOR_A_SEED, exit=True)
            try:
                reply = observe(*request)
            except Exception:
                reply = traceback.format_exc()
            faulthandler.cancel_dump_traceback_later()
            connection.send(reply)


class _Worker:
    """A process of its own, because kernels are chosen once, and so that a crash names its seed."""

    def __init__(self, environment):
        # NumPy's buffers for each core would count against MOST_BYTES.
        self._environment = {"OPENBLAS_NUM_THREADS": "1", **environment}
        self._start()

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
        with mock.patch.dict(os.environ, self._environment), theirs:
            self._process.start()

    def ask(self, *request):
        self.connection.send(request)
        reply = self.reply()
        assert not isinstance(reply, str), reply
        return reply

    def reply(self):
        """The outcomes, or a text that says what went wrong."""
        try:
            return self.connection.recv()
        except (EOFError, ConnectionError):
            self.close()
            status = self._process.exitcode
            self._start()
            return f"the process crashed or hung, and ended with status {status}"

    def close(self):
        self.connection.close()
        self._process.join()


def _finite(array):
    """A layer may be undefined on its input, but then it must be so in both runs."""
    return np.nan_to_num(array, nan=-7, posinf=-7, neginf=-7)


def _rounding(name, expected, nudged):
    """How far the reference itself strays when the parameters move by their last bit."""
    arrays = [x.result[name] for x in nudged if not isinstance(x.result, str)]
    alike = [x for x in arrays if x.shape == expected.shape]
    return np.max([np.abs(x - expected).max(initial=0) for x in alike], initial=0)


def compare(found, expected, nudged=()):
    """Assert that an outcome is right, given that of the reference and those of its nudged runs."""
    assert found.title == expected.title
    may_differ = found.expect is Expect.REFERENCE_OR_REFUSAL and isinstance(found.result, str)
    if may_differ or found.expect not in (Expect.REFERENCE, Expect.REFERENCE_OR_REFUSAL):
        return
    errors = [x.result if isinstance(x.result, str) else None for x in (found, expected)]
    assert errors.count(None) != 1, f"{found.title}: only one run was refused: {errors}"
    if errors[0] is None:
        assert list(found.result) == list(expected.result), found.title
        for name, array in expected.result.items():
            ours, theirs, where = _finite(found.result[name]), _finite(array), found.title
            assert ours.shape == theirs.shape, f"{where}: {name}"
            allowed = 0
            if array.dtype.kind == "f":
                # Relative to the largest number, since small ones are often differences.
                allowed = TOLERANCE * np.abs(theirs).max(initial=1)
                allowed += np.nan_to_num(_rounding(name, array, nudged), posinf=0)
            np.testing.assert_allclose(ours, theirs, 0, allowed, False, f"{where}: {name}")


def _judge(seed, found, expected, plain):
    try:
        for pair in zip(found, expected, strict=True):
            compare(*pair)
    except AssertionError:
        # Large terms that cancel leave their rounding errors, as in a bias before batch norm.
        runs = [plain.ask(seed, 1, nudge) for nudge in range(NUDGES)]
        for outcomes in zip(found, expected, *runs, strict=True):
            compare(*outcomes[:2], outcomes[2:])


def soak(seeds):
    """Return what went wrong for each seed that failed, and counts of the outcomes."""
    faults, counts = {}, collections.Counter()
    with contextlib.closing(_Worker({})) as fast, contextlib.closing(_Worker(PLAIN)) as plain:
        for seed in seeds:
            fast.connection.send((seed, 1 + seed % 3))
            plain.connection.send((seed, 1))
            replies = fast.reply(), plain.reply()
            counts["networks"] += 1
            try:
                for reply in replies:
                    assert not isinstance(reply, str), reply
                _judge(seed, *replies, plain)
                for found in replies[0]:
                    counts["errors" if isinstance(found.result, str) else "results"] += 1
            except (AssertionError, ValueError) as fault:
                faults[seed] = str(fault)
    return faults, counts
