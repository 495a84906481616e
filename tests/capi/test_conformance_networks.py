"""Every conformance network gives the same bits through the C library as in Python."""

import io

import numpy as np
import pytest

import conformance_networks
import sampan as paddle
from capi.client import Machine, column_input
from sampan.utils.merge_model import _write_merged


def assert_same(seen, expected):
    for field, array in expected.items():
        assert (seen[field] is None) == (array is None), field
        if array is not None:
            np.testing.assert_array_equal(seen[field], array.ravel() if field == "id" else array)


@pytest.mark.parametrize("name", conformance_networks.CASES)
def test_same_outputs(name, tmp_path):
    outputs, parameters, rows, feeding = conformance_networks.build(name)
    topology = paddle.topology.Topology(outputs)
    inference = paddle.inference.Inference(parameters, outputs)
    (expected,) = inference.iter_infer(rows, feeding)
    inputs = [
        column_input([row[feeding[layer]] for row in rows], data_type)
        for layer, data_type in topology.data_type()
    ]

    merged = io.BytesIO()
    _write_merged(topology, parameters, merged)
    paddle.Model(outputs, parameters).save(tmp_path / "model")
    for data in (merged.getvalue(), (tmp_path / "model").read_bytes()):
        out = Machine.from_bytes(data).forward(*inputs)
        assert len(out) == len(expected)
        for slot, fields in enumerate(expected):
            assert_same(out.fields(slot), fields)
