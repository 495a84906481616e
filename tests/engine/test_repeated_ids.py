"""An embedding that is projected once for each distinct id gives what each place would."""

import pytest

import sampan as paddle
from embedding_networks import NESTED_NETWORKS, NETWORKS, nested_words_of, words_of
from engine_case import Case, Stepper, assert_same_outputs, assert_same_results, loss_of


def compare_with_no_passes(case, output):
    cost = loss_of(output)
    parameters = case.parameters(cost)
    reference = Stepper(case, cost, parameters, [output], "all").step()
    assert_same_results(Stepper(case, cost, parameters, [output]).step(), reference, 1e-5)
    assert_same_outputs(
        case.infer([output], parameters), case.infer([output], parameters, "all"), 1e-5
    )


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("words", [None, [[], []], [[-1, -1], [3]]])
def test_results_are_those_without_the_pass(network, words):
    case = Case()
    compare_with_no_passes(case, network(words_of(case, words)))


@pytest.mark.parametrize("network", NESTED_NETWORKS)
def test_so_are_those_for_nested_sequences(network):
    case = Case()
    compare_with_no_passes(case, network(nested_words_of(case)))


@pytest.mark.parametrize("network", NETWORKS)
def test_an_id_beyond_the_table_is_refused(network):
    case = Case()
    output = network(words_of(case, [[1], [2, 7]]))
    with pytest.raises(paddle.DataError, match=r"sample 1\b.*7"):
        case.infer([output], case.parameters(output))
