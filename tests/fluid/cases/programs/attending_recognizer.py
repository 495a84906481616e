"""Text from images by attention, with labels that come as int32 and a norm for all gradients."""

import paddle.fluid as fluid
from paddle.fluid import layers

from fluid.kit import attend


def case(t):
    steps = layers.im2sequence(layers.conv2d(t.reals("pixel", [1, 4, 7]), 2, 3, act="relu"), [2, 1])
    both = [layers.dynamic_gru(layers.fc(steps, 6), 2, is_reverse=x) for x in (False, True)]
    memory = layers.concat(both, axis=1)
    projected, first = (
        layers.fc(memory, 3),
        layers.fc(layers.sequence_pool(both[1], "first"), 3, act="relu"),
    )
    given, wanted = (
        layers.cast(t.ids(x, 6, lod=1, dtype="int32"), "int64") for x in ("given", "wanted")
    )
    words, rnn = layers.embedding(given, [6, 3]), layers.DynamicRNN()
    with rnn.block():
        word = rnn.step_input(words)
        statics, before = (
            [rnn.static_input(x) for x in (memory, projected)],
            rnn.memory(first, need_reorder=True),
        )
        inputs = layers.fc(attend(*statics, before, 3), 9, bias_attr=False) + layers.fc(word, 9)
        state = layers.gru_unit(inputs, before, 9)[0]
        rnn.update_memory(before, state)
        rnn.output(layers.fc(state, 6, act="softmax"))
    p = rnn()
    count = layers.edit_distance(layers.topk(p, 1)[1], wanted, ignored_tokens=[0])[1]
    fluid.clip.set_gradient_clip(fluid.clip.GradientClipByGlobalNorm(1.0))
    t.train(
        layers.reduce_sum(layers.cross_entropy(p, wanted)),
        [p, count],
        fluid.optimizer.Adadelta(1.0, 1e-3, 0.9),
    )
