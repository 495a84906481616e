"""The parsers in Python accept damaged input or raise a `sampan.Error`, and do nothing else.

A target takes an empty folder, and returns a function. That takes a generator of random numbers,
and gives one damaged input to the parser. tests/support/fuzzing.py says how to run for longer.
"""

import collections
import faulthandler
import resource

import psutil
import pytest

import sampan
from fuzz import file_targets, network_targets, text_targets
from fuzzing import rounds

TARGETS = [*text_targets.TARGETS, *file_targets.TARGETS, *network_targets.TARGETS]
LEAST_INPUTS = 200
SECONDS_FOR_AN_INPUT = 60
MORE_BYTES = 2 << 30


@pytest.fixture
def _limits():
    before = resource.getrlimit(resource.RLIMIT_DATA)
    most = psutil.Process().memory_info().data + MORE_BYTES
    resource.setrlimit(resource.RLIMIT_DATA, (most, before[1]))
    sampan.init(seed=1, threads=1)
    with sampan.scope():
        yield
    faulthandler.cancel_dump_traceback_later()
    resource.setrlimit(resource.RLIMIT_DATA, before)


@pytest.mark.usefixtures("_limits")
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.__name__)
def test_damaged_input_is_accepted_or_refused(target, tmp_path):
    run, counts = target(tmp_path), collections.Counter()
    for chance in rounds(target.__name__, LEAST_INPUTS):
        faulthandler.dump_traceback_later(SECONDS_FOR_AN_INPUT, exit=True, file=2)
        try:
            run(chance)
            counts["accepted"] += 1
        except sampan.Error as error:
            if "internal error" in str(error):
                raise
            counts["refused"] += 1
    print(target.__name__, dict(counts))
    assert counts["accepted"] > counts["refused"] / 100
