"""The recommender's ending: a scaled cosine against a score."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    user = layers.fc(layers.embedding(t.ids("user", 6), [6, 4], is_sparse=True), 4, act="tanh")
    film = layers.sequence_pool(
        layers.embedding(t.ids("kind", 7, lod=1), [7, 4], is_sparse=True), "sum"
    )
    score = layers.scale(layers.cos_sim(X=user, Y=film), scale=5.0)
    t.train(
        layers.mean(layers.square_error_cost(score, t.reals("score", [1]))),
        [score],
        fluid.optimizer.SGD(0.005),
    )
