"""Random networks of groups. SAMPAN_TEST_SEEDS=2000 tries more of them."""

import os

import pytest

from random_networks import RandomNetwork


@pytest.mark.parametrize("seed", range(int(os.environ.get("SAMPAN_TEST_SEEDS", "20"))))
def test_random_network(case, seed):
    case.check_cost(*RandomNetwork(case, seed, smooth=True).costs)
