"""An end row that is taken straight from a scan is the one that the whole sequence would give."""

import pytest

from engine_case import SEQUENCES, Case, Stepper, assert_same_outputs, assert_same_results, loss_of
from sampan import layer


@pytest.mark.parametrize("end", [layer.first_seq, layer.last_seq])
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("lengths", [SEQUENCES, [0, 0], [9, 1, 0, 30, 2, 7, 7, 12]])
def test_results_are_those_without_the_pass(end, reverse, lengths):
    case = Case()
    output = end(layer.lstmemory(case.values(12, lengths), reverse=reverse))
    cost = loss_of(output)
    parameters = case.parameters(cost)
    reference = Stepper(case, cost, parameters, [output], "reorder").step()
    assert_same_results(Stepper(case, cost, parameters, [output]).step(), reference, 1e-5)
    assert_same_outputs(
        case.infer([output], parameters), case.infer([output], parameters, "reorder"), 1e-5
    )
