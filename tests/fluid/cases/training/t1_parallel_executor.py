"""With one place it trains as Executor does."""

import os

import paddle.fluid as fluid

from fluid.kit import two_layers


def case(t):
    os.environ["CPU_NUM"] = "1"
    cost = two_layers(t)
    fluid.optimizer.SGD(0.1).minimize(cost)
    t.start()
    executor = fluid.ParallelExecutor(use_cuda=False, loss_name=cost.name)
    for step in range(3):
        t.note(f"step {step}", executor.run([cost.name], feed=t.feed(step))[0])
    t.note_parameters()
