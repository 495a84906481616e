"""log_loss and its epsilon, the sigmoid cost, and bpr_loss."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    scores, label = t.rows("x", 1), layers.cast(t.ids("label", 2), "float32")
    label.stop_gradient = True
    costs = [
        layers.log_loss(layers.sigmoid(scores), label, epsilon=0.05),
        layers.sigmoid_cross_entropy_with_logits(scores, label),
    ]
    costs.append(layers.bpr_loss(t.rows("choices", 4), t.ids("right", 4)))
    t.train(layers.reduce_sum(layers.sums(costs)), costs, fluid.optimizer.SGD(0.1))
