"""Each schedule in a program of its own, over seven runs."""

import numpy as np
import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    schedules = {
        "exponential": lambda: layers.exponential_decay(0.5, 2, 0.6),
        "staircase": lambda: layers.exponential_decay(0.5, 2, 0.6, staircase=True),
        "piecewise": lambda: layers.piecewise_decay([2, 5], [0.3, 0.2, 0.1]),
        "noam": lambda: layers.learning_rate_scheduler.noam_decay(16, 3),
    }
    for name, schedule in schedules.items():
        main, startup = fluid.Program(), fluid.Program()
        with fluid.program_guard(main, startup), fluid.scope_guard(fluid.core.Scope()):
            rate = schedule()
            t.exe.run(startup)
            t.note(name, np.array([t.exe.run(main, fetch_list=[rate])[0] for _ in range(7)]))
