"""The gradients that minimize returns can be fetched. A fetch does not prune the update."""

import paddle.fluid as fluid

from fluid.kit import two_layers


def case(t):
    cost = two_layers(t)
    _, pairs = fluid.optimizer.SGD(0.1).minimize(cost)
    pairs = sorted(pairs, key=lambda pair: pair[0].name)
    t.note("names", [[parameter.name, gradient.name] for parameter, gradient in pairs])
    t.start()
    t.run("gradients", [gradient for _, gradient in pairs])
    t.run("a fetched parameter has been updated", ["fc_1.b_0", cost.name], 1)
    t.exe.run(feed=t.feed(2))
    t.note_parameters()
