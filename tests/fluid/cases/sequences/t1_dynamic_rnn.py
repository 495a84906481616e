"""A cell of one's own, with a constant first state and two outputs."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    x, rnn = t.rows("x", 3, lod=1), layers.DynamicRNN()
    with rnn.block():
        step, last = rnn.step_input(x), rnn.memory(shape=[2], value=0.25)
        gate = layers.sigmoid(layers.fc([step, last], 2))
        state = gate * last + layers.fc(step, 2, act="tanh")
        rnn.update_memory(last, state)
        rnn.output(state, gate)
    t.fit(*rnn(), optimizer=fluid.optimizer.SGD(0.02))
