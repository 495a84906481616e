"""Self-attention, positions and the encoder."""

import pytest

from engine_case import FILLED, SEQUENCES
from sampan import layer, networks
from transformer_networks import NETWORKS


@pytest.mark.parametrize("name", NETWORKS)
def test_network(case, name):
    case.check(NETWORKS[name](case))


def test_under_a_crf(case):
    encoded = networks.transformer_encoder(case.values(4, FILLED), 1, 2, 3, epsilon=0.1)
    case.check_cost(layer.crf(layer.fc(encoded, 3), case.ids(3, FILLED)))


def test_upscaled_dropout(case):
    case.check(layer.dropout(case.values(5, SEQUENCES), 0.4, upscale=True))
