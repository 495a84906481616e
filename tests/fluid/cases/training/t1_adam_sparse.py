"""Adam moves the rows of a sparse table that a batch does not touch."""

import paddle.fluid as fluid

from fluid.kit import sparse_table


def case(t):
    cost = sparse_table(t)
    fluid.optimizer.Adam(0.01).minimize(cost)
    t.start()
    for power in ("beta1", "beta2"):
        t.set(f"embedding_0.w_0_{power}_pow_acc_0", [0])  # as late in training
    for step in range(3):
        t.run(f"step {step}", [cost], step)
    t.note_parameters()
