"""The bytes of parameter files, one for each and all in one."""

import os

import numpy as np
import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    layers.fc(layers.batch_norm(layers.data("x", [2])), 130)
    t.start()
    for p in t.parameters():
        t.set(p.name, (np.arange(np.prod(p.shape)) / 8 + len(p.name)).reshape(p.shape))
    fluid.io.save_params(t.exe, "apart")
    fluid.io.save_params(t.exe, "together", filename="all")
    for folder in ("apart", "together"):
        for name in sorted(os.listdir(folder)):
            with open(os.path.join(folder, name), "rb") as file:
                t.note(f"{folder}/{name}", file.read().hex())
    for label, options in [("apart", {}), ("together", {"filename": "all"})]:
        t.set("fc_0.b_0", np.zeros(130))
        fluid.io.load_params(t.exe, label, **options)
        t.note(f"loaded from {label}", t.value("fc_0.b_0"))
