"""Saved by the original after two steps: Adam's state and the schedule's counter carry on."""

import os

import paddle.fluid as fluid
from paddle.fluid import layers

from fluid.kit import sparse_table


def build(t):
    cost = sparse_table(t, is_sparse=False)
    fluid.optimizer.Adam(layers.exponential_decay(0.1, 1, 0.7)).minimize(cost)
    return cost


def make(t):
    cost = build(t)
    t.start()
    for step in range(2):
        t.run(f"step {step}", [cost], step)
    fluid.io.save_persistables(t.exe, t.saved)


def case(t):
    cost = build(t)
    t.exe.run(fluid.default_startup_program())
    fluid.io.load_persistables(t.exe, t.saved)
    for step in (2, 3):
        t.run(f"step {step}", [cost], step)
    t.note_parameters()
    fluid.io.save_persistables(t.exe, "again")
    t.note("files", sorted(os.listdir("again")))
