"""Self-attention and its neighbours in NumPy, and networks that use them in every position."""

import math

import numpy as np

from engine_case import NESTED, SEQUENCES
from sampan import activation, attr, layer, networks, pooling

WIDTH = 6


def gelu(x):
    return x * (1 + np.vectorize(math.erf, otypes=[float])(x / math.sqrt(2))) / 2


def bucket(offset, count, distance):
    """T5's bucket of a key that lies `offset` steps after the query."""
    half, size = count // 2, abs(offset)
    exact = half // 2
    if size >= exact:
        share = math.log(size / exact) / math.log(distance / exact)
        size = min(exact + int(share * (half - exact) + 1e-9), half - 1)
    return size + half * (offset > 0)


def attention(x, weights, name, heads, causal=False, distance=128):
    """One sequence through the layer of that name."""

    def project(rows, i):
        bias = f"_{name}.w{i + 4}"
        biased = bias in weights
        return rows @ weights[f"_{name}.w{i}"] + (weights[bias] if biased else 0)

    steps, width = x.shape
    shape = (steps, heads, width // heads)
    q, k, v = (project(x, i).reshape(shape).transpose(1, 0, 2) for i in range(3))
    scores = q @ k.transpose(0, 2, 1) / math.sqrt(width // heads)
    offsets = np.arange(steps) - np.arange(steps)[:, None]
    if f"_{name}.w8" in weights:
        table = weights[f"_{name}.w8"]
        rows = np.vectorize(bucket, otypes=[int])(offsets, len(table), distance)
        scores += table[rows].transpose(2, 0, 1)
    shares = np.exp(scores) * (offsets <= 0 if causal else 1)
    shares /= shares.sum(-1, keepdims=True)
    return project((shares @ v).transpose(1, 0, 2).reshape(steps, width), 3)


def encoder(x, weights, name, layers, heads, causal=False, norm_first=False):
    """One sequence through `networks.transformer_encoder`."""

    def dense(x, name):
        return x @ weights[f"_{name}.w0"] + weights[f"_{name}.wbias"]

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return x * weights[f"_{name}_norm.w0"] + weights[f"_{name}_norm.wbias"]

    halves = {
        "attention": lambda x, name: attention(x, weights, name, heads, causal),
        "dense": lambda x, name: dense(gelu(dense(x, f"{name}_inner")), name),
    }
    for number in range(layers):
        for stem, half in halves.items():
            own = f"{name}_{number}_{stem}"
            x = x + half(norm(x, own), own) if norm_first else norm(x + half(x, own), own)
    return norm(x, name) if norm_first else x


def _encoded(x, layers=1, **options):
    x += layer.position_embedding(x, 8)
    return networks.transformer_encoder(x, layers, 2, 5, epsilon=0.1, **options)


def _relative(x, **options):
    return layer.self_attention(x, 3, relative_buckets=6, relative_distance=3, **options)


def _over_parts(case):
    def step(part):
        state = layer.memory("state", WIDTH)
        seen = _relative(_encoded(part + layer.expand(state, part), dropout=0.2))
        return layer.fc(layer.pooling(seen, pooling.Avg()), WIDTH, name="state")

    return layer.recurrent_group(step, layer.SubsequenceInput(case.values(WIDTH, NESTED)))


def _over_a_static_sequence(case):
    def step(row, whole):
        state = layer.memory("state", WIDTH)
        seen = _relative(whole * layer.expand(state + row, whole), dropout=0.2)
        return layer.fc(layer.first_seq(seen), WIDTH, name="state")

    whole = layer.StaticInput(case.values(WIDTH, [2, 3, 0, 1, 4]))
    return layer.recurrent_group(step, [case.values(WIDTH, SEQUENCES), whole])


def _with_padding_ids(case):
    ids = case.ids(3, SEQUENCES)
    x = layer.embedding(ids, WIDTH)
    return _relative(x + layer.position_embedding(x, 4, 2, ids=ids, padding_id=1))


def _sharing_weights(case):
    shared = [attr.Param(name) for name in ("query", "key", "key", "query")]
    x = case.values(WIDTH, SEQUENCES)
    return layer.self_attention(x, 1, param_attr=shared, bias_attr=[False, True, False, True])


def _read_twice(case):
    y = _encoded(case.values(WIDTH, SEQUENCES))
    return layer.first_seq(layer.self_attention(y, 2)) + layer.pooling(y, pooling.Sum())


def _on(shape, build):
    return lambda case: build(case.values(WIDTH, shape))


# Each takes a Case and gives a layer.
NETWORKS = {
    "plain": _on(SEQUENCES, lambda x: layer.self_attention(x, 2)),
    "causal": _on(SEQUENCES, lambda x: layer.self_attention(x, 6, causal=True)),
    "dropout": _on(SEQUENCES, lambda x: layer.self_attention(x, 2, dropout=0.4)),
    "relative": _on([7, 0, 2], _relative),
    "long": _on([70, 1], lambda x: _relative(x, causal=True, dropout=0.2)),
    "nested": _on(NESTED, lambda x: _relative(_encoded(x, dropout=0.2))),
    "norm_first": _on(SEQUENCES, lambda x: _encoded(x, 2, norm_first=True, act=activation.Silu())),
    "first": _on(SEQUENCES, lambda x: layer.first_seq(_encoded(x, 2, dropout=0.2))),
    "first_relative": _on(SEQUENCES, lambda x: layer.first_seq(_relative(x, dropout=0.3))),
    "first_causal": _on(SEQUENCES, lambda x: layer.first_seq(_encoded(x, causal=True))),
    "first_nested": _on(NESTED, lambda x: layer.first_seq(_encoded(x))),
    "first_of_parts": _on(NESTED, lambda x: layer.first_seq(_encoded(x), agg_level="seq")),
    "first_of_windows": _on(SEQUENCES, lambda x: layer.first_seq(_encoded(x), stride=2)),
    "first_and_sum": _read_twice,
    "between_lstms": _on(
        SEQUENCES, lambda x: networks.simple_lstm(_encoded(networks.simple_lstm(x, WIDTH)), 3)
    ),
    "over_parts": _over_parts,
    "over_a_static_sequence": _over_a_static_sequence,
    "padding_ids": _with_padding_ids,
    "shared_weights": _sharing_weights,
}
