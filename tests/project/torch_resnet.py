"""Run by a Python that has PyTorch: torch_resnet.py FOLDER turns inputs.npz into logits.npy."""

import sys
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

folder = Path(sys.argv[1])
given = {name: torch.from_numpy(array) for name, array in np.load(folder / "inputs.npz").items()}


def conv_bn(x, name, stride=1):
    weights = given[f"{name}.convolution.weight"]
    x = functional.conv2d(x, weights, stride=stride, padding=weights.shape[-1] // 2)
    parts = ("running_mean", "running_var", "weight", "bias")
    return functional.batch_norm(x, *(given[f"{name}.normalization.{part}"] for part in parts))


x = conv_bn(given["photos"], "resnet.embedder.embedder", 2).relu()
x = functional.max_pool2d(x, 3, 2, 1)
for stage, depth in enumerate((3, 4, 6, 3)):
    for block in range(depth):
        name = f"resnet.encoder.stages.{stage}.layers.{block}"
        stride = 2 if stage and not block else 1
        y = conv_bn(conv_bn(x, f"{name}.layer.0").relu(), f"{name}.layer.1", stride).relu()
        shortcut = x if block else conv_bn(x, f"{name}.shortcut", stride)
        x = (conv_bn(y, f"{name}.layer.2") + shortcut).relu()
logits = functional.linear(x.mean((2, 3)), given["classifier.1.weight"], given["classifier.1.bias"])
np.save(folder / "logits.npy", logits.numpy())
