"""No pass and no thread count changes what a random network computes.

SAMPAN_TEST_SEEDS=2000 tries more networks.
"""

import os

import pytest

import sampan as paddle
from engine_case import PASSES, Case, Stepper, assert_same_outputs, assert_same_results
from random_networks import RandomNetwork

SEEDS = range(int(os.environ.get("SAMPAN_TEST_SEEDS", "40")))
TOLERANCE = 2e-4


def build(seed):
    case = Case(seed)
    network = RandomNetwork(case, seed)
    return case, network, case.parameters(network.costs + network.outputs + network.generated)


@pytest.mark.parametrize("seed", SEEDS)
def test_training_is_the_same_with_any_passes_and_threads(seed):
    case, network, parameters = build(seed)

    def step(threads, passes_off):
        paddle.init(threads=threads)
        return Stepper(case, network.costs, parameters, network.outputs, passes_off).step()

    reference = step(1, "all")
    settings = [(1, ""), (2, ""), (5, ""), (2, "hoist,sink"), *((2, name) for name in PASSES)]
    for threads, passes_off in settings:
        where = f"on {threads} threads, without [{passes_off}]"
        assert_same_results(step(threads, passes_off), reference, TOLERANCE, where)


@pytest.mark.parametrize("seed", SEEDS)
def test_inference_gives_the_same_bits_on_any_threads(seed):
    case, network, parameters = build(seed)

    def infer(threads, passes_off=""):
        paddle.init(threads=threads)
        return case.infer(
            network.costs + network.outputs + network.generated, parameters, passes_off
        )

    single = infer(1)
    assert_same_outputs(infer(1, "all"), single, TOLERANCE)
    for threads in (2, 5):
        assert_same_outputs(infer(threads), single, 0, f"on {threads} threads")
