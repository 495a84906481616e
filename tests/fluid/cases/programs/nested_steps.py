"""A DynamicRNN over the sentences of documents, whose step pools a sentence's words."""

from paddle.fluid import layers


def case(t):
    words, rnn = layers.embedding(t.ids("words", 9, lod=2), [9, 3]), layers.DynamicRNN()
    topic = layers.fc(t.reals("topic", [2]), 2)
    with rnn.block():
        sentence = layers.sequence_pool(rnn.step_input(words), "sum")
        before = rnn.memory(init=topic, need_reorder=True)
        state = layers.fc([sentence, before], 2, act="tanh")
        rnn.update_memory(before, state)
        rnn.output(state)
    t.fit(layers.sequence_last_step(rnn()))
