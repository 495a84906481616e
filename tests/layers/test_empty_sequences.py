"""A sample gets the same rows and gradients whatever else is in its batch, empty sequences too."""

import numpy as np
import pytest

from engine_case import Case, Stepper, assert_close, loss_of
from sampan import activation, attr, layer, networks, pooling
from sampan.layer import StaticInput, memory, recurrent_group

PARTS = {"agg_level": layer.AggregateLevel.TO_SEQUENCE}


def cell(x, **boot):
    return layer.fc([x, memory("h", 4, **boot)], 4, name="h")


def attend(x):
    def step(row, source):
        return layer.fc(
            [row, networks.simple_attention(source, source, memory("h", 4))], 4, name="h"
        )

    return recurrent_group(step, [x, StaticInput(x)])


def groups_in_group(x):
    def step(part):
        state = memory("end", 4)
        rows = recurrent_group(lambda row: cell(row, boot_layer=state), part)
        layer.last_seq(rows, name="end")
        return rows

    return recurrent_group(step, x)


def sequence_memory(x):
    def step(row):
        before = memory("tape", 4, boot_layer=x)
        return layer.fc([before, layer.expand(row, before)], 4, name="tape")

    return recurrent_group(step, x)


ANY_LEVEL = {
    "max": layer.pooling,
    "average": lambda x: layer.pooling(x, pooling.Avg()),
    "sum": lambda x: layer.pooling(x, pooling.Sum()),
    "squarerootn": lambda x: layer.pooling(x, pooling.SquareRootN()),
    "first": layer.first_seq,
    "last": layer.last_seq,
    "expand": lambda x: layer.expand(layer.pooling(x), x),
    "context": lambda x: layer.mixed(input=layer.context_projection(x, 3, padding_attr=True)),
    "sequence_softmax": lambda x: layer.fc(x, 1, activation.SequenceSoftmax()),
    "recurrent": layer.recurrent,
    "lstm": lambda x: layer.lstmemory(x, reverse=True),
    "gru": lambda x: networks.simple_gru2(x, 2),
    "text_convolution": lambda x: networks.sequence_conv_pool(x, 3, 2),
}
PLAIN = {
    "max_of_windows": lambda x: layer.pooling(x, stride=2),
    "first_of_windows": lambda x: layer.first_seq(x, stride=2),
    "seq_concat": lambda x: layer.seq_concat(x, x),
    "seq_reshape": lambda x: layer.seq_reshape(x, 2),
    "row_conv": lambda x: layer.row_conv(x, 2),
    "crf": lambda x: layer.addto(layer.crf(x, layer.max_id(x))),
    "bidirectional": lambda x: networks.bidirectional_lstm(x, 2),
    "group": lambda x: recurrent_group(cell, x, reverse=True),
    "boot": lambda x: recurrent_group(lambda row: cell(row, boot_bias=attr.Param()), x),
    "attention": attend,
    "sequence_memory": sequence_memory,
}
NESTED_ONLY = {
    "max_of_parts": lambda x: layer.pooling(x, **PARTS),
    "last_of_parts": lambda x: layer.last_seq(x, **PARTS),
    "expand_parts": lambda x: layer.expand(
        layer.pooling(x, **PARTS), x, expand_level=layer.ExpandLevel.FROM_SEQUENCE
    ),
    "groups_in_group": groups_in_group,
    "lstm_in_group": lambda x: recurrent_group(
        lambda part: layer.last_seq(layer.lstmemory(part)), x
    ),
}
CASES = [
    *(pytest.param(f, [0, 3, 0, 0, 1, 0], id=name) for name, f in (ANY_LEVEL | PLAIN).items()),
    *(
        pytest.param(f, [[], [0, 2, 0, 1], [0], [0, 0], [1], []], id=f"nested-{name}")
        for name, f in (ANY_LEVEL | NESTED_ONLY).items()
    ),
]


@pytest.mark.parametrize("passes_off", ["", "all"])
@pytest.mark.parametrize(("build", "shape"), CASES)
def test_a_batch_equals_its_parts(build, shape, passes_off):
    case = Case()
    y = build(case.values(4, shape))
    cost = loss_of(y)
    parameters = case.parameters(cost)
    whole = Stepper(case, cost, parameters, [y], passes_off).step()

    ((name, column),) = case.columns.items()
    parts = []
    for samples in (slice(0, 1), slice(1, 2), slice(2, 4), slice(4, 6)):
        case.columns[name] = column[samples]
        parts.append(Stepper(case, cost, parameters, [y], passes_off).step())

    rows = np.concatenate([part.outputs[1]["value"].values for part in parts])
    assert_close(rows, whole.outputs[1]["value"].values, 1e-5, "rows")
    for parameter, gradient in whole.gradients.items():
        assert_close(sum(part.gradients[parameter] for part in parts), gradient, 1e-5, parameter)
