"""Further schedules, and a warm-up made with Switch."""

import numpy as np
import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    def warm_up():
        step = layers.learning_rate_scheduler._decay_step_counter()
        rate = layers.create_global_var([1], 0.0, "float32", persistable=True, name="rate")
        with layers.Switch() as switch:
            with switch.case(step < 3):
                layers.assign(step * 0.1, rate)
            with switch.default():
                layers.assign(layers.cos(step / 4), rate)
        return rate

    schedules = {
        "cosine": lambda: layers.cosine_decay(0.5, 2, 4),
        "polynomial": lambda: layers.polynomial_decay(0.5, 5, 0.1, power=2.0),
        "warm_up": warm_up,
    }
    for name, schedule in schedules.items():
        main, startup = fluid.Program(), fluid.Program()
        with fluid.program_guard(main, startup), fluid.scope_guard(fluid.core.Scope()):
            rate = schedule()
            t.exe.run(startup)
            t.note(name, np.array([t.exe.run(main, fetch_list=[rate])[0] for _ in range(7)]))
