"""Run an exported model in ONNX Runtime, beside the model itself."""

import os

import numpy as np
import onnx
import pytest

import sampan

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
onnxruntime = pytest.importorskip("onnxruntime")

# Padding must never be read, so it holds what would show.
JUNK = {"tensor(float)": np.float32("nan"), "tensor(int64)": np.int64(10**9)}


def session_of(model, path):
    model.export_onnx(path)
    onnx.checker.check_model(str(path), full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def _entries(row, width, part, fill):
    items = [item[part] if isinstance(item, tuple) else item for item in row]
    return items + [fill] * (width - len(items))


def padded_inputs(session, batch, feeding, spare):
    """Return the session's inputs, with `spare` more steps than the longest sequence has."""
    declared = {tensor.name: tensor for tensor in session.get_inputs()}
    inputs = {}
    for name, tensor in declared.items():
        owner = name if name in feeding else name.rpartition("_")[0]
        column = [sample[feeding[owner]] for sample in batch]
        if name == f"{owner}_lengths":
            inputs[name] = np.array([len(item) for item in column], np.int64)
            continue
        junk, is_sequence = JUNK[tensor.type], f"{owner}_lengths" in declared
        rows = [row for item in column for row in item] if is_sequence else column
        shape = tensor.shape[1 + is_sequence :]
        if shape == [f"{owner}_entries"]:
            shape = [max(map(len, rows), default=0) + spare]
            part, fill = (0, -1) if name == owner else (1, junk)
            rows = [_entries(row, shape[0], part, fill) for row in rows]
        inputs[name] = np.array(rows, junk.dtype).reshape(len(rows), *shape)
        if is_sequence:
            lengths = np.array([len(item) for item in column], np.int64)
            live = np.arange(lengths.max(initial=0) + spare) < lengths[:, None]
            packed, inputs[name] = inputs[name], np.full((*live.shape, *shape), junk)
            inputs[name][live] = packed
    return inputs


def assert_agree(model, session, batch, feeding, spare=0):
    expected = model.predict(batch, feeding)
    results = iter(session.run(None, padded_inputs(session, batch, feeding, spare)))
    for wanted in expected if isinstance(expected, list) else [expected]:
        seen = next(results)
        if isinstance(wanted, sampan.Ragged):
            lengths = next(results)
            np.testing.assert_array_equal(lengths, wanted.lengths)
            live = np.arange(seen.shape[1]) < lengths[:, None]
            assert not seen[~live].any()
            seen, wanted = seen[live], wanted.values
        assert seen.shape == wanted.shape
        np.testing.assert_allclose(seen, wanted, rtol=1e-4, atol=2e-5)
    assert next(results, None) is None
