"""Random networks on strange batches give a right result or a `sampan.Error`, and nothing else.

SAMPAN_SOAK_SECONDS runs it for that long, and SAMPAN_TEST_SEED gives the first seed.
"""

import itertools
import os
import time

import numpy as np
import pytest

from soak.batches import Expect
from soak.judge import compare, soak
from soak.trial import Outcome


def seeds():
    first = int(os.environ.get("SAMPAN_TEST_SEED", "0"))
    if "SAMPAN_SOAK_SECONDS" not in os.environ:
        return range(first, first + 60)
    end = time.monotonic() + float(os.environ["SAMPAN_SOAK_SECONDS"])
    return itertools.takewhile(lambda _: time.monotonic() < end, itertools.count(first))


def test_every_batch_gives_a_right_result_or_an_error():
    faults, counts = soak(seeds())
    print(dict(counts))
    assert not faults, "\n".join(f"seed {seed}: {fault}" for seed, fault in faults.items())
    assert counts["results"] > counts["networks"]
    assert counts["errors"] > counts["networks"]


@pytest.mark.parametrize("wrong", ["refused", [1.0, 2.01], [1.0, np.nan], [1.0]])
def test_a_wrong_outcome_is_noticed(wrong):
    def outcome(result):
        return Outcome(
            "", Expect.REFERENCE, result if result == "refused" else {"y": np.array(result)}
        )

    compare(outcome([1.0, 2.0001]), outcome([1.0, 2.0]))
    with pytest.raises(AssertionError):
        compare(outcome(wrong), outcome([1.0, 2.0]))
