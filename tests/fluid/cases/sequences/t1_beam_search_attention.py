"""A search that copies the encoder's sequences for each hypothesis, as the book's does."""

from paddle.fluid import layers

from fluid.kit import attend, generate, search


def case(t):
    memory = t.rows("source", 3, lod=1)
    projected = layers.fc(memory, 2)

    def step(ids, state):
        inputs = [layers.embedding(ids, [5, 3]), attend(memory, projected, state, 2)]
        state = layers.gru_unit(layers.fc(inputs, 9), state, 9)[0]
        return layers.fc(state, 5, act="softmax", bias_attr="bias"), state

    first = layers.fc(layers.sequence_last_step(memory), 3, act="tanh")
    search(
        t,
        generate(t, first, step, beam=2, limit=6, carried=[memory, projected]),
        [-2, 0.5, 0, 0, 0],
    )
