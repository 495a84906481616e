"""Conformance cases whose records hold wrong results of the original, worked out with NumPy.

The two about L2 are in test_optimizers.py.
"""

import zlib

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import sampan as paddle
from conformance import harness
from conformance.feed import Feed
from conformance_networks import CASES


def features(w, name, rows):
    return np.asarray(rows, float) @ w[f"_{name}.w0"] + w[f"_{name}.wbias"]


def concat_of_projections(w, batch):
    a, b = (np.tanh(features(w, name, [row[i] for row in batch])) for i, name in enumerate("ab"))
    parts = [a @ w["___concat_0__.w0"], b, a * w["___concat_0__.w2"]]
    return np.tanh(np.hstack(parts))


def reversed_group(w, batch):
    given, carried, bias = (w[f"_state@__recurrent_group_0__.{x}"] for x in ("w0", "w1", "wbias"))
    rows = []
    for (sentences,) in batch:
        states = [np.zeros((1, 3))]
        for sentence in reversed(sentences):
            last = np.tanh(features(w, "x", sentence[-1:]))
            states.append(np.tanh(last @ given + states[-1] @ carried + bias))
        rows += states[:0:-1]
    return np.vstack(rows)


def strided_conv3d(w, batch):
    def convolve(x, name, size, stride):
        windows = sliding_window_view(x, size, axis=(2, 3, 4))
        windows = windows[:, :, :: stride[0], :: stride[1], :: stride[2]]
        y = np.einsum("ncdhwzyx,fczyx->nfdhw", windows, w[f"_{name}.w0"].reshape(2, 2, *size))
        return y + w[f"_{name}.wbias"].reshape(2, 1, 1, 1)

    front = convolve(np.reshape(batch, (-1, 2, 3, 4, 5)), "front", (1, 1, 1), (1, 1, 1))
    padded = np.pad(front, [(0, 0), (0, 0), (1, 1), (0, 0), (1, 1)])
    y = convolve(padded, "__conv3d_0__", (2, 2, 3), (2, 1, 2))
    return np.maximum(y, 0).reshape(len(batch), -1)


def start_of(name):
    """The batches and the parameters that the harness draws for a case."""
    rng = np.random.RandomState(zlib.crc32(name.encode()))
    feed = Feed(paddle, rng)
    with paddle.scope():
        case = CASES[name](paddle, feed)
        batches = [feed.batch(size) for size in case.batch_sizes]
        parameters = paddle.parameters.create(case.costs or harness._probe(paddle, case.outputs))
    values = harness._randomize(parameters, case.ranges, rng)
    return batches, {key: value.astype(float) for key, value in values.items()}


def descend(cost, w, batch):
    """One step of plain descent, on central differences."""

    def slope(key, nudge):
        return cost({**w, key: w[key] + nudge}, batch) - cost({**w, key: w[key] - nudge}, batch)

    moved = dict(w)
    for key, value in w.items():
        if not key.startswith(harness.PROBE):
            nudges = 1e-6 * np.eye(value.size).reshape(-1, *value.shape)
            gradient = np.reshape([slope(key, nudge) / 2e-6 for nudge in nudges], value.shape)
            moved[key] = value - harness.LEARNING_RATE * gradient
    return moved


@pytest.mark.parametrize(
    ("name", "forward"),
    [
        ("projections/concat_of_projections", concat_of_projections),
        ("nested/group_with_outer_memory_reverse", reversed_group),
        ("v011/conv3d_strided", strided_conv3d),
    ],
)
def test_a_corrected_layer(name, forward):
    def cost(w, batch):
        return np.tanh(forward(w, batch) @ w["probe0"]).sum()

    batches, start = start_of(name)
    expected, w, costs = {"infer/0/value": forward(start, batches[0])}, start, []
    for batch in batches:
        costs.append(cost(w, batch) / len(batch))
        w = descend(cost, w, batch)
    expected["batch/cost"] = costs
    expected |= {f"change/{key}": np.ravel(w[key] - start[key]) for key in w if key != "probe0"}
    seen = harness.observe(paddle, name, CASES[name])
    for key, value in expected.items():
        np.testing.assert_allclose(seen[key], value, atol=1e-5, err_msg=key)


def test_precision_and_recall():
    def logits(w, batch):
        return features(w, "x", [row for row, _ in batch])

    def cost(w, batch):
        x = logits(w, batch)
        return (np.logaddexp.reduce(x, axis=1) - x[range(len(x)), [y for _, y in batch]]).sum()

    def figures(w, batch):
        confusion = np.zeros((3, 3))
        np.add.at(confusion, ([y for _, y in batch], logits(w, batch).argmax(axis=1)), 1)
        hits, claimed, present = confusion.diagonal(), confusion.sum(0), confusion.sum(1)
        totals = {"precision": claimed, "recall": present, "F1-score": (claimed + present) / 2}
        occurs = claimed + present > 0
        return {key: (hits / np.maximum(n, 0.5))[occurs].mean() for key, n in totals.items()}

    name, prefix = "evaluators/precision_recall", "metrics/__precision_recall_evaluator_0__"
    seen = harness.observe(paddle, name, CASES[name])
    batches, w = start_of(name)
    for index, batch in enumerate(batches):
        for key, value in figures(w, batch).items():
            assert seen[f"batch/{prefix}.macro-average-{key}"][index] == pytest.approx(value)
        w = descend(cost, w, batch)
    for key, value in figures(w, [row for batch in batches for row in batch]).items():
        assert seen[f"test/{prefix}.macro-average-{key}"] == pytest.approx(value)
