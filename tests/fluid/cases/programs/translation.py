"""A decoder from the encoder's last state, and a search that spreads it by the scores."""

import paddle.fluid as fluid
from paddle.fluid import layers

from fluid.kit import beam_starts


def encoded(t):
    x = layers.fc(
        layers.embedding(t.ids("source", 7, lod=1), [7, 3], param_attr="table"), 12, act="tanh"
    )
    return layers.sequence_last_step(layers.dynamic_lstm(x, 12)[0])


def advance(state, word):
    state = layers.fc([state, word], 3, act="tanh")
    return state, layers.fc(state, 7, act="softmax")


def generated(t):
    counter, limit = (
        layers.zeros([1], "int64", force_cpu=True),
        layers.fill_constant([1], "int64", 5),
    )
    states, ids, scores = (layers.create_array(x) for x in ("float32", "int64", "float32"))
    for first, array in zip([encoded(t), *beam_starts(t)], [states, ids, scores]):  # noqa: B905
        layers.array_write(first, counter, array)
    going = layers.less_than(counter, limit)
    with layers.While(going).block():
        state, last_ids, last_scores = (
            layers.array_read(x, counter) for x in (states, ids, scores)
        )
        word = layers.embedding(last_ids, [7, 3], param_attr="table")
        state, p = advance(layers.sequence_expand(state, last_scores), word)
        best, words = layers.topk(layers.lod_reset(p, last_scores), 3)
        totals = layers.elementwise_add(layers.log(best), layers.reshape(last_scores, [-1]), axis=0)
        chosen = layers.beam_search(last_ids, last_scores, words, totals, 3, end_id=1, level=0)
        layers.increment(counter)
        for value, array in zip([state, *chosen], [states, ids, scores]):  # noqa: B905
            layers.array_write(value, counter, array)
        layers.logical_and(
            layers.less_than(counter, limit),
            layers.logical_not(layers.is_empty(chosen[0])),
            out=going,
        )
    return list(layers.beam_search_decode(ids, scores, 3, end_id=1))


def case(t):
    with fluid.unique_name.guard():
        first, rnn = encoded(t), layers.DynamicRNN()
        words = layers.embedding(t.ids("target", 7, lod=1, lengths="b"), [7, 3], param_attr="table")
        with rnn.block():
            word, before = rnn.step_input(words), rnn.memory(init=first, need_reorder=True)
            state, p = advance(before, word)
            rnn.update_memory(before, state)
            rnn.output(p)
        cost = layers.mean(layers.cross_entropy(rnn(), t.ids("next", 7, lod=1, lengths="b")))
        t.train(cost, [], fluid.optimizer.Adagrad(0.05, 1e-3), spread=1.5)
    search = fluid.Program()
    with fluid.program_guard(search, fluid.Program()), fluid.unique_name.guard():
        results = generated(t)
        fluid.io.save_inference_model(
            "search", ["source", "first_ids", "first_scores"], results, t.exe
        )
    with fluid.scope_guard(fluid.Scope()):
        loaded, feeds, targets = fluid.io.load_inference_model("search", t.exe)
        t.run("loaded", targets, 2, loaded, feeds)
    for batch in range(2):
        t.run(f"search {batch}", results, batch, search, feeds)
