"""Nesterov's momentum and lazy Adam, each on a sparse table of its own."""

import paddle.fluid as fluid

from fluid.kit import sparse_table


def case(t):
    for name, optimizer in [
        ("nesterov", fluid.optimizer.Momentum(0.03, 0.9, use_nesterov=True)),
        ("lazy", fluid.optimizer.Adam(0.01, lazy_mode=True)),
    ]:
        with (
            fluid.program_guard(fluid.Program(), fluid.Program()),
            fluid.scope_guard(fluid.core.Scope()),
            fluid.unique_name.guard(),
        ):
            cost = sparse_table(t)
            optimizer.minimize(cost)
            t.notes.pop("parameters", None)
            t.start()
            for power in ("beta1", "beta2") if name == "lazy" else ():
                t.set(f"embedding_0.w_0_{power}_pow_acc_0", [0])  # as late in training
            for step in range(3):
                t.run(f"{name} {step}", [cost], step)
            t.note_parameters(name)
