"""A decoder with a first state and static inputs, each the sample's own."""

import paddle.fluid as fluid
from paddle.fluid import layers

from fluid.kit import attend


def case(t):
    memory = layers.dynamic_gru(t.rows("source", 6, lod=1, lengths="b"), 2)
    projected, first = (
        layers.fc(memory, 3),
        layers.fc(layers.sequence_last_step(memory), 2, act="tanh"),
    )
    words, rnn = layers.embedding(t.ids("word", 5, lod=1), [5, 3]), layers.DynamicRNN()
    with rnn.block():
        word, last = rnn.step_input(words), rnn.memory(init=first, need_reorder=True)
        context = attend(rnn.static_input(memory), rnn.static_input(projected), last, 3)
        state = layers.gru_unit(layers.fc([word, context], 6, bias_attr=False), last, 6)[0]
        rnn.update_memory(last, state)
        rnn.output(layers.fc(state, 5, act="softmax"))
    p = rnn()
    t.train(
        layers.reduce_sum(layers.cross_entropy(p, t.ids("next", 5, lod=1))),
        [p],
        fluid.optimizer.SGD(0.1),
        spread=1.5,
    )
