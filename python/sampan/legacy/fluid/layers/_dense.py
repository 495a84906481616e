"""Fully connected layers, embeddings, and other functions of rows."""

import math
from collections.abc import Sequence
from typing import Any

from sampan._errors import ModelError
from sampan.legacy.fluid._helper import LayerHelper, integers
from sampan.legacy.fluid.framework import Variable

__all__ = [
    "cos_sim",
    "dropout",
    "embedding",
    "fc",
    "l2_normalize",
    "label_smooth",
    "matmul",
    "mul",
    "one_hot",
    "softmax",
    "topk",
]


def fc(
    input: Variable | Sequence[Variable],
    size: int,
    num_flatten_dims: int = 1,
    param_attr: Any = None,
    bias_attr: Any = None,
    act: str | None = None,
    name: str | None = None,
    is_test: bool = False,
    use_mkldnn: bool = False,
) -> Variable:
    """Multiply each input by a matrix of its own, and add the products and a bias."""
    helper = LayerHelper("fc", name)
    inputs = list(map(helper.variable, input if isinstance(input, list | tuple) else [input]))
    attrs = list(param_attr) if isinstance(param_attr, list | tuple) else [param_attr]
    if len(attrs) not in (1, len(inputs)):
        raise ModelError(f"fc: it has {len(inputs)} inputs, but {len(attrs)} items in param_attr")
    products = []
    for x, attr in zip(inputs, attrs * len(inputs), strict=False):
        kept = num_flatten_dims % max(len(x.shape), 1)
        if not x.shape or min(x.shape[kept:]) < 1:
            raise ModelError(f"fc: {x.name!r} has the shape {x.shape}, which gives no input size")
        weight = helper.parameter(attr, [math.prod(x.shape[kept:]), size])
        products.append(
            helper.op("mul", {"X": x, "Y": weight}, x_num_col_dims=kept, y_num_col_dims=1)
        )
    total = products[0] if len(products) == 1 else helper.op("sum", {"X": products})
    return helper.activate(helper.add_bias(total, bias_attr, len(total.shape) - 1), act)


def look_up(
    kind: str,
    ids: Variable,
    size: Sequence[int],
    padding_idx: int | None,
    attr: Any,
    dtype: Any,
    is_sparse: bool,
) -> Variable:
    """Append either op of an embedding."""
    helper = LayerHelper("embedding")
    table = helper.parameter(attr, integers("embedding", size, 2), dtype=dtype)
    if padding_idx is not None and not -table.shape[0] <= padding_idx < table.shape[0]:
        raise ModelError(
            f"embedding: padding_idx is {padding_idx}, but it has {table.shape[0]} rows"
        )
    padding = -1 if padding_idx is None else int(padding_idx) % table.shape[0]
    return helper.op(kind, {"Ids": ids, "W": table}, is_sparse=bool(is_sparse), padding_idx=padding)


def embedding(
    input: Variable,
    size: Sequence[int],
    is_sparse: bool = False,
    is_distributed: bool = False,
    padding_idx: int | None = None,
    param_attr: Any = None,
    dtype: Any = "float32",
) -> Variable:
    """Replace the last axis of the ids, of extent 1, by their rows of a table."""
    return look_up("lookup_table", input, size, padding_idx, param_attr, dtype, is_sparse)


def dropout(
    x: Variable,
    dropout_prob: float,
    is_test: bool = False,
    seed: int | None = None,
    name: str | None = None,
    dropout_implementation: str = "downgrade_in_infer",
) -> Variable:
    """Zero elements in training. A test multiplies by 1 - p, unless it is 'upscale_in_train'."""
    return LayerHelper("dropout", name).ops(
        "dropout",
        {"X": x},
        "Out Mask",
        dropout_prob=float(dropout_prob),
        is_test=bool(is_test),
        seed=seed or 0,
        dropout_implementation=dropout_implementation,
    )[0]


def softmax(
    input: Variable, use_cudnn: bool = False, name: str | None = None, axis: int = -1
) -> Variable:
    """Return the softmax along an axis."""
    return LayerHelper("softmax", name).op("softmax", {"X": input}, axis=axis)


def matmul(
    x: Variable,
    y: Variable,
    transpose_x: bool = False,
    transpose_y: bool = False,
    alpha: float = 1.0,
    name: str | None = None,
) -> Variable:
    """Multiply along the last two axes, as NumPy does."""
    attrs = {
        "transpose_X": bool(transpose_x),
        "transpose_Y": bool(transpose_y),
        "alpha": float(alpha),
    }
    return LayerHelper("matmul", name).op("matmul", {"X": x, "Y": y}, **attrs)


def mul(
    x: Variable,
    y: Variable,
    x_num_col_dims: int = 1,
    y_num_col_dims: int = 1,
    name: str | None = None,
) -> Variable:
    """Multiply two tensors, each flattened to a matrix after so many axes."""
    attrs = {"x_num_col_dims": x_num_col_dims, "y_num_col_dims": y_num_col_dims}
    return LayerHelper("mul", name).op("mul", {"X": x, "Y": y}, **attrs)


def cos_sim(X: Variable, Y: Variable) -> Variable:  # noqa: N803
    """Return the cosine of each pair of rows. Y may have a single row."""
    return LayerHelper("cos_sim").ops("cos_sim", {"X": X, "Y": Y}, "Out XNorm YNorm")[0]


def l2_normalize(
    x: Variable, axis: int, epsilon: float = 1e-12, name: str | None = None
) -> Variable:
    """Return x / sqrt(sum(x ** 2) + epsilon), along an axis."""
    helper = LayerHelper("l2_normalize", name)
    axis = 0 if len(helper.variable(x).shape) == 1 else axis
    return helper.ops("norm", {"X": x}, "Out Norm", axis=axis, epsilon=float(epsilon))[0]


def topk(input: Variable, k: int, name: str | None = None) -> tuple[Variable, Variable]:
    """Return the k highest values along the last axis, and their positions."""
    values, indices = LayerHelper("top_k", name).ops(
        "top_k", {"X": input}, "Out Indices", k=integers("topk", k, 1)[0]
    )
    return values, indices


def one_hot(input: Variable, depth: int, allow_out_of_range: bool = False) -> Variable:
    """Replace the last axis of the ids, of extent 1, by one-hot vectors."""
    attrs = {"depth": integers("one_hot", depth, 1)[0], "allow_out_of_range": allow_out_of_range}
    return LayerHelper("one_hot").op("one_hot", {"X": input}, **attrs)


def label_smooth(
    label: Variable,
    prior_dist: Variable | None = None,
    epsilon: float = 0.1,
    dtype: Any = "float32",
    name: str | None = None,
) -> Variable:
    """Mix one-hot labels with a prior distribution, by default the uniform one."""
    inputs = {"X": label, "PriorDist": prior_dist}
    return LayerHelper("label_smooth", name).op("label_smooth", inputs, epsilon=float(epsilon))
