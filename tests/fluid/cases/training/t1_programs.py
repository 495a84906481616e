"""Programs share parameters through the scope, by name. Another scope has its own."""

import numpy as np
import paddle.fluid as fluid
from paddle.fluid import layers

from fluid.kit import bowl


def case(t):
    def network():
        return layers.fc(t.reals("x", [3]), 2, act="tanh")

    train, test, startup = fluid.Program(), fluid.Program(), fluid.Program()
    with fluid.program_guard(train, startup), fluid.unique_name.guard():
        cost = bowl(network())
        fluid.optimizer.SGD(0.1).minimize(cost)
    with fluid.program_guard(test, fluid.Program()), fluid.unique_name.guard():
        y = network()
    t.start(program=train, startup=startup)
    t.run("train", [cost], 0, train)
    t.run("test", [y], 1, test)
    with fluid.scope_guard(fluid.core.Scope()):
        t.note("absent", fluid.global_scope().find_var("fc_0.w_0") is None)
        t.exe.run(startup)
        t.set("fc_0.w_0", np.ones([3, 2]))
        t.run("other scope", [y], 1, test)
    t.run("first scope again", [y], 1, test)
    t.run("a plain copy trains", [cost], 2, train.clone())
    t.run("a test copy does not", [cost], 2, train.clone(for_test=True))
    t.note_parameters(program=train)
