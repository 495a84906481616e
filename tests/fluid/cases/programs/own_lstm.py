"""An LSTM that the program writes itself, in a DynamicRNN with two memories."""

from paddle.fluid import layers


def case(t):
    x = layers.fc(layers.embedding(t.ids("words", 9, lod=1), [9, 3]), 4, act="tanh")
    rnn = layers.DynamicRNN()
    with rnn.block():
        word, hidden, cell = (
            rnn.step_input(x),
            rnn.memory(shape=[4]),
            rnn.memory(shape=[4], value=0.5),
        )

        def gate():
            return layers.fc(word, 4, bias_attr=True) + layers.fc(hidden, 4, bias_attr=False)

        kept, taken, shown = (layers.sigmoid(gate()) for _ in range(3))
        new_cell = layers.sums([kept * cell, layers.elementwise_mul(taken, layers.tanh(gate()))])
        new_hidden = shown * layers.tanh(new_cell)
        rnn.update_memory(cell, new_cell)
        rnn.update_memory(hidden, new_hidden)
        rnn.output(new_hidden, new_cell)
    hiddens, cells = rnn()
    p = layers.fc(layers.sequence_last_step(hiddens), 2, act="softmax")
    t.train(layers.mean(layers.cross_entropy(p, t.ids("label", 2))), [p, cells])
