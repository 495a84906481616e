"""Runs each seed in two processes, the engine as it is and its plainest form, and compares them."""

import collections
import contextlib
import faulthandler
import multiprocessing
import os
import resource
import traceback
from unittest import mock

import numpy as np

from engine_case import assert_close
from sampan import _core
from soak.batches import Expect
from soak.trial import observe

PLAIN = {"SAMPAN_ISA": "plain", "SAMPAN_DISABLE_PASSES": "all"}
TOLERANCE = 1e-3
SECONDS_FOR_A_SEED = 600
MOST_BYTES = 3 << 30


def _serve(connection):
    assert os.environ.get("SAMPAN_ISA") != "plain" or _core.backend_name() == "plain"
    faulthandler.enable()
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


def compare(found, expected):
    """Assert that an outcome is right, given that of the reference."""
    assert found.title == expected.title
    may_differ = found.expect is Expect.REFERENCE_OR_REFUSAL and isinstance(found.result, str)
    if may_differ or found.expect not in (Expect.REFERENCE, Expect.REFERENCE_OR_REFUSAL):
        return
    errors = [x.result if isinstance(x.result, str) else None for x in (found, expected)]
    assert errors.count(None) != 1, f"{found.title}: only one run was refused: {errors}"
    if errors[0] is None:
        assert list(found.result) == list(expected.result), found.title
        for name, array in expected.result.items():
            tolerance = TOLERANCE if array.dtype.kind == "f" else 0
            # A layer may be undefined on its input, but then it must be so in both.
            ours, theirs = (
                np.nan_to_num(x, nan=-7, posinf=-7, neginf=-7) for x in (found.result[name], array)
            )
            assert_close(ours, theirs, tolerance, f"{found.title}: {name}")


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
                for found, expected in zip(*replies, strict=True):
                    compare(found, expected)
                    counts["errors" if isinstance(found.result, str) else "results"] += 1
            except (AssertionError, ValueError) as fault:
                faults[seed] = str(fault)
    return faults, counts
