"""Random networks on strange batches give a right result or a `sampan.Error`, and nothing else.

SAMPAN_SOAK_SECONDS runs it for that long, and SAMPAN_TEST_SEED gives the first seed.
"""

import inspect
import itertools
import os
import random
import sys
import time

import numpy as np
import pytest

from conformance_networks import CASES
from sampan import layer, op, scope
from soak.batches import Expect
from soak.judge import compare, soak
from soak.trial import Outcome, conformance, draw

# Rounding in a bias before batch norm, static sequences that no step reads, and a huge layer.
HARD_SEEDS = (5689, 13466, 10921)
# Public names that put nothing into a network. A memory has a `set_input` of its own.
NO_LAYERS = {"Layer.__repr__", "Layer.__array_function__", "Layer.set_input"}
NO_LAYERS |= {"layer.get_layer", "layer.parse_network"}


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


def public_functions():
    """Yield the name and the code of each layer, each function of `op` and each operator."""
    for owner, prefix in (layer, "layer"), (op, "op"), (layer.Layer, "Layer"):
        for name in getattr(owner, "__all__", None) or vars(owner):
            value = getattr(owner, name)
            if inspect.isfunction(value) and (name[0] != "_" or name.endswith("__")):
                yield f"{prefix}.{name}", inspect.unwrap(value).__code__


def used_by(make, *arguments):
    """Return the code that is called for a network, unless that is refused."""
    used = set()

    def note(frame, event, _):
        if event == "call":
            used.add(frame.f_code)

    with scope():
        sys.setprofile(note)
        try:
            subject = make(*arguments)
        finally:
            sys.setprofile(None)
    return set() if isinstance(subject, str) else used


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_every_public_layer_and_operator_is_drawn():
    missing = {name: code for name, code in public_functions() if name not in NO_LAYERS}
    networks = itertools.chain(
        ((conformance, random.Random(0), name) for name in CASES),
        ((draw, seed, random.Random(seed)) for seed in range(3, 20_000, 4)),
    )
    while missing and (network := next(networks, None)):
        used = used_by(*network)
        missing = {name: code for name, code in missing.items() if code not in used}
    assert not missing, f"add these to tests/soak: {sorted(missing)}"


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
