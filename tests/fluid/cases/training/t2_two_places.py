"""Two places each take half of the rows. Their gradients are averaged and their results joined."""

import os

import paddle.fluid as fluid
from paddle.fluid import layers

from fluid.kit import bowl


def case(t):
    os.environ["CPU_NUM"] = "2"
    y = layers.fc(t.reals("x", [4]), 2)
    cost = bowl(y)
    fluid.optimizer.SGD(0.1).minimize(cost)
    t.start()
    program = fluid.compiler.CompiledProgram(fluid.default_main_program()).with_data_parallel(
        loss_name=cost.name
    )
    for batch in (2, 1, 5):
        t.run(f"batch {batch}", [cost, y], batch, program)
    t.note_parameters()
