"""Row-wise layers, each as a function of its inputs, with a NumPy version of one row."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sampan import activation, layer
from transformer_networks import gelu


class Recipe(NamedTuple):
    widths: tuple  # of the dense inputs
    build: Callable
    # Takes a row of each input, and then each parameter.
    reference: Callable
    low: float = -1.0


def _cosines(a, b):
    pieces = b.reshape(-1, a.size)
    return 2 * pieces @ a / np.linalg.norm(pieces, axis=1) / np.linalg.norm(a)


def _correlation(a, b):
    return sum(weight * np.roll(a, b.size // 2 - j) for j, weight in enumerate(b))


def _pairs(x, factors):
    return np.triu(np.outer(x, x) * (factors @ factors.T), 1).sum()


def _prelu(run):
    return Recipe(
        (6,),
        lambda x: layer.prelu(x, partial_sum=run),
        lambda x, slopes: np.where(x > 0, x, x * np.repeat(slopes, run)),
    )


def _activated(act, function):
    return Recipe((19,), lambda x: layer.addto(x * 4, act), lambda x: function(x * 4))


def _tanh_gelu(x):
    return x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2


def _norm_of_sum(a, b, gain, bias):
    return gain * (a + b - (a + b).mean()) / np.sqrt((a + b).var() + 0.01) + bias


RECIPES = {
    "tensor": Recipe(
        (3, 5),
        lambda a, b: layer.tensor(a, b, 2),
        lambda a, b, w, bias: a @ w.reshape(2, 3, 5) @ b + bias,
    ),
    "linear_comb": Recipe((3, 57), layer.linear_comb, lambda w, v: w @ v.reshape(3, 19)),
    "linear_comb_of_one": Recipe((1, 4), layer.linear_comb, lambda w, v: w * v),
    "cos_sim": Recipe((19, 19), lambda a, b: layer.cos_sim(a, b, 2), _cosines),
    "cos_sim_of_pieces": Recipe((4, 12), lambda a, b: layer.cos_sim(a, b, 2, 3), _cosines),
    "out_prod": Recipe((3, 19), layer.out_prod, np.outer),
    "out_prod_of_one": Recipe((4, 1), layer.out_prod, np.outer),
    "conv_shift": Recipe((7, 3), layer.conv_shift, _correlation),
    "conv_shift_wider_than_the_row": Recipe((2, 7), layer.conv_shift, _correlation),
    "l2_distance": Recipe((9, 9), layer.l2_distance, lambda x, y: np.linalg.norm(x - y)),
    "sum_to_one_norm": Recipe((5,), layer.sum_to_one_norm, lambda x: x / x.sum(), low=0.1),
    "row_l2_norm": Recipe((5,), layer.row_l2_norm, lambda x: x / np.linalg.norm(x)),
    "scale_shift": Recipe((5,), layer.scale_shift, lambda x, w, bias: w * x + bias),
    "layer_norm": Recipe(
        (19,),
        lambda x: layer.layer_norm(x, activation.Tanh(), epsilon=0.01),
        lambda x, gain, bias: np.tanh(gain * (x - x.mean()) / np.sqrt(x.var() + 0.01) + bias),
    ),
    "layer_norm_of_a_sum": Recipe(
        (19, 19), lambda a, b: layer.layer_norm(a + b, epsilon=0.01), _norm_of_sum
    ),
    "gelu": _activated(activation.Gelu(), gelu),
    "gelu_tanh": _activated(activation.Gelu(approximate=True), _tanh_gelu),
    "silu": _activated(activation.Silu(), lambda x: x / (1 + np.exp(-x))),
    "prelu_per_column": _prelu(1),
    "prelu_per_run": _prelu(3),
    "prelu_shared": _prelu(6),
    "factorization_machine": Recipe((6,), lambda x: layer.factorization_machine(x, 3), _pairs),
    "selective_fc_of_all": Recipe(
        (3, 2),
        lambda a, b: layer.selective_fc([a, b], 4),
        lambda a, b, u, v, bias: np.tanh(u @ a + v @ b + bias),
    ),
}
