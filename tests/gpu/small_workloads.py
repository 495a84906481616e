"""The benchmark's workloads, at sizes that the emulator runs quickly."""

import importlib
import sys
from pathlib import Path
from unittest import mock

with mock.patch.object(sys, "path", [str(Path(__file__).parents[2] / "benchmarks"), *sys.path]):
    time_v2 = importlib.import_module("time_v2")

WORKLOADS = time_v2.workloads.ON_GPU
SMALL = {"batch": 4, "steps": 0, "vocab": 50, "embed": 4, "hidden": 8, "width": 1, "heads": 2}


def small_workload(name, **sizes):
    """Return the optimizer, the cost, the feeding and the batches."""
    w = {**WORKLOADS[name], **SMALL, **sizes}
    if "side" in w:
        w["side"] = 8 if w["model"] == "resnet" else 32
    cost, feeding = getattr(time_v2, w["model"])(w)
    return time_v2.optimizer(w), cost, feeding, time_v2.workloads.batches(w)
