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

# Rounding in a bias before batch norm, static sequences that no step reads, and a huge layer.
HARD_SEEDS = (5689, 13466, 10921)


def seeds():
    first = int(os.environ.get("SAMPAN_TEST_SEED", "0"))
    if "SAMPAN_SOAK_SECONDS" not in os.environ:
        return [*HARD_SEEDS[:2], *range(first, first + 60)]
    end = time.monotonic() + float(os.environ["SAMPAN_SOAK_SECONDS"])
    every = itertools.chain(HARD_SEEDS, itertools.count(first))
    return itertools.takewhile(lambda _: time.monotonic() < end, every)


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
    compare(outcome([1.0, 2.01]), outcome([1.0, 2.0]), [outcome([1.01, 2.0])])
    with pytest.raises(AssertionError):
        compare(outcome(wrong), outcome([1.0, 2.0]), [outcome([1.0, 2.000001])])
