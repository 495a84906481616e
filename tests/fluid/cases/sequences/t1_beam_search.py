"""A whole search, with While, arrays and beam_search_decode."""

from paddle.fluid import layers

from fluid.kit import generate, search


def case(t):
    def step(ids, state):
        state = layers.fc([state, layers.embedding(ids, [6, 3])], 4, act="tanh")
        return layers.fc(state, 6, act="softmax", bias_attr="bias"), state

    search(t, generate(t, t.rows("x", 4), step, beam=3, limit=6), [-2, 0.5, 0, 0, 0, 0])
