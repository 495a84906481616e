"""Rates that a program reads or feeds by name, and the runs that its own schedule counts."""

import os

import numpy as np
import paddle.fluid as fluid
from paddle.fluid import layers
from paddle.fluid.layers.learning_rate_scheduler import _decay_step_counter

from fluid.kit import two_layers


def train(t, label, make_rate):
    with fluid.program_guard(fluid.Program(), fluid.Program()), fluid.unique_name.guard():
        cost, rate = two_layers(t), make_rate()
        fluid.optimizer.SGD(rate).minimize(cost)
        test = fluid.default_main_program().clone(for_test=True)
        t.start()
        t.note(f"{label} parameters", t.notes.pop("parameters"))
        for step in range(4):
            t.run(f"{label} step {step}", [cost, [rate]], step)
            t.run(f"{label} test {step}", [cost], step, test)
        fluid.io.save_persistables(t.exe, label)
        t.note(f"{label} files", sorted(os.listdir(label)))


def case(t):
    train(t, "pieces", lambda: layers.piecewise_decay([1, 3], [0.1, 0.05, 0.01]))
    t.note("last rate", t.value("learning_rate"))
    train(t, "own", lambda: 0.1 / (_decay_step_counter() + 1))

    fluid.optimizer.SGD(0.1).minimize(two_layers(t))
    t.start()
    t.exe.run(feed={**t.feed(0), "learning_rate_0": np.array([0.01], "float32")})
    t.exe.run(feed=t.feed(1))
    t.note_parameters()
    t.note("dims", fluid.global_scope().var("fc_0.w_0").get_tensor()._get_dims())
