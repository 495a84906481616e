"""Averages over a moving window are put in place for a block, and taken back after it."""

import paddle.fluid as fluid

from fluid.kit import two_layers


def case(t):
    cost = two_layers(t)
    fluid.optimizer.Momentum(0.05, 0.9).minimize(cost)
    average = fluid.optimizer.ModelAverage(0.5, min_average_window=2, max_average_window=3)
    t.start()
    for step in range(9):
        t.run(f"step {step}", [cost], step)
        with average.apply(t.exe):
            t.note(f"average {step}", t.value("fc_1.w_0"))
    t.note_parameters()
