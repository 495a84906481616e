"""Text from images of any width: convolutions, GRUs, CTC, clipping and averaged parameters."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    def attr(rate=1.0):
        return fluid.ParamAttr(regularizer=fluid.regularizer.L2Decay(0.01), learning_rate=rate)

    x = t.reals("pixel", [1, 8, 30])
    for filters in (2, 3):
        x = layers.conv2d(x, filters, 3, padding=1, param_attr=attr(), bias_attr=False)
        x = layers.pool2d(
            layers.batch_norm(x, act="relu", param_attr=attr()), 2, pool_stride=2, ceil_mode=True
        )
    steps = layers.im2sequence(x, filter_size=[x.shape[2], 1], stride=[1, 1])
    both = [
        layers.dynamic_gru(
            layers.fc(steps, 9), 3, attr(), attr(2.0), backwards, candidate_activation="relu"
        )
        for backwards in (False, True)
    ]
    scores, label = layers.fc(both, 5), t.ids("label", 4, lod=1, lengths="short", dtype="int32")
    cost = layers.reduce_sum(layers.warpctc(scores, label, blank=4, norm_by_times=True))
    errors = fluid.evaluator.EditDistance(
        layers.ctc_greedy_decoder(scores, 4), layers.cast(label, "int64")
    )
    test = fluid.default_main_program().clone(for_test=True)
    fluid.clip.set_gradient_clip(fluid.clip.GradientClipByValue(0.5))
    fluid.optimizer.Momentum(layers.piecewise_decay([2], [0.05, 0.01]), 0.9).minimize(cost)
    average = fluid.optimizer.ModelAverage(0.5, min_average_window=2, max_average_window=3)
    t.start()
    runner = fluid.ParallelExecutor(False, cost.name)
    for step in range(5):
        t.note(f"step {step}", runner.run([cost.name], feed=t.feed(step))[0])
    t.source("pixel", [1, 8, 41], "float32", lambda random, size: random.uniform(-1, 1, size))
    with average.apply(t.exe):
        errors.reset(t.exe)
        for batch in range(2):
            t.run(f"wider {batch}", [cost, *errors.metrics], batch, test)
        t.note("distance", errors.eval(t.exe)[0])
        t.note_parameters("averaged")
    t.note_parameters()
