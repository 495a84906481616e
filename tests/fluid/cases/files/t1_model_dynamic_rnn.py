"""Saved by the original: a DynamicRNN, which the file holds as a loop over arrays."""

from paddle.fluid import layers


def make(t):
    x, first, rnn = t.rows("x", 3, lod=1), t.rows("first", 2), layers.DynamicRNN()
    with rnn.block():
        step, last = rnn.step_input(x), rnn.memory(init=first, need_reorder=True)
        state = layers.fc([step, last], 2, act="tanh")
        rnn.update_memory(last, state)
        rnn.output(state)
    t.save_model(["x", "first"], [rnn()])


def case(t):
    t.reals("x", [3], lod=1)
    t.reals("first", [3])
    t.run_model()
