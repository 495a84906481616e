"""Saved by the original: two inputs, LSTMs and arg_max, with the offsets put back."""

from paddle.fluid import layers


def inputs(t):
    return t.ids("words", 9, lod=1), t.ids("tags", 4, lod=1)


def make(t):
    words, tags = inputs(t)
    x = layers.dropout(
        layers.concat([layers.embedding(words, [9, 3]), layers.embedding(tags, [4, 2])], axis=1),
        0.2,
    )
    both = [layers.dynamic_lstm(layers.fc(x, 8), 8, is_reverse=back)[0] for back in (False, True)]
    p = layers.softmax(layers.fc(layers.concat(both, axis=1), 4, bias_attr=False))
    t.save_model(
        ["tags", "words"], [layers.lod_reset(layers.argmax(p, axis=1), words), p], spread=1.5
    )


def case(t):
    inputs(t)
    t.run_model()
