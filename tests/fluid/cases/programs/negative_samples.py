"""Word vectors from a true word and several sampled ones, with labels that the program makes."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    def look_up(ids, name, width):
        return layers.embedding(ids, [11, width], is_sparse=True, param_attr=name)

    word, true = t.ids("word", 11), t.ids("true", 11)
    sampled = layers.reshape(t.ids("sampled", 11, shape=[3]), [-1, 1])
    sampled.stop_gradient = True
    vector = look_up(word, "in", 4)
    score = layers.reduce_sum(vector * look_up(true, "out", 4), dim=1, keep_dim=True)
    others = layers.reshape(look_up(sampled, "out", 4), [-1, 3, 4])
    others = layers.matmul(layers.reshape(vector, [-1, 1, 4]), others, transpose_y=True)
    others = layers.reshape(others, [-1, 3]) + layers.reshape(look_up(sampled, "bias", 1), [-1, 3])
    costs = []
    for x, width, truth in [(score + look_up(true, "bias", 1), 1, 1.0), (others, 3, 0.0)]:
        label = layers.fill_constant_batch_size_like(score, [-1, width], "float32", truth)
        costs.append(layers.reduce_sum(layers.sigmoid_cross_entropy_with_logits(x, label), dim=1))
    rate = layers.exponential_decay(0.3, 2, 0.5, staircase=True)
    t.train(layers.reduce_mean(costs[0] + costs[1]), [], fluid.optimizer.SGD(rate), steps=4)
