"""A generator and a critic that share a scope, each trained by a program of its own."""

import paddle.fluid as fluid
from paddle.fluid import layers


def critic(x, truth):
    x = layers.batch_norm(
        layers.fc(x, 4, param_attr="d.w", bias_attr=False),
        act="relu",
        param_attr="d.scale",
        bias_attr="d.shift",
        moving_mean_name="d.mean",
        moving_variance_name="d.variance",
    )
    score = layers.fc(x, 1, param_attr="d.out", bias_attr="d.bias")
    label = layers.fill_constant_batch_size_like(score, [-1, 1], "float32", truth)
    return layers.mean(layers.sigmoid_cross_entropy_with_logits(score, label))


def case(t):
    judging, forging = fluid.Program(), fluid.Program()
    with fluid.program_guard(judging):
        judged = critic(t.reals("real", [3]), 1.0)
        fluid.optimizer.Adam(0.05, epsilon=1e-3).minimize(judged)
    with fluid.program_guard(forging):
        forged = layers.fc(t.reals("noise", [2]), 3, act="tanh")
        own = [x.name for x in forging.global_block().all_parameters()]
        fooled = critic(forged, 1.0)
        fluid.optimizer.SGD(0.5).minimize(fooled, parameter_list=own)
    t.start(program=forging)
    for step in range(2):
        t.run(f"judged {step}", [judged], step, judging, ["real"])
        t.run(f"fooled {step}", [fooled], step, forging, ["noise"])
    t.note_parameters(program=forging)
