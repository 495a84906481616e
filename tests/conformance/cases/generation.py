"""beam_search.

The "id" field lists every result as its length, its words, then -1; the "prob" field
has one row for each sample, holding the log-probabilities of its results.
"""

from conformance.feed import SEQ
from conformance.harness import Case, variants

VOCABULARY, SIZE = 7, 4
START, END = 0, 1


def _generate(paddle, step, static_inputs, **options):
    previous_word = paddle.layer.GeneratedInput(
        size=VOCABULARY, embedding_name="target_embedding", embedding_size=3
    )
    beams = paddle.layer.beam_search(
        name="decoder",
        step=step,
        input=[*static_inputs, previous_word],
        bos_id=START,
        eos_id=END,
        **options,
    )
    fields = ["prob", "id"] if options["beam_size"] > 1 else ["id"]
    return Case(beams, fields=fields, passes=None, ranges=[("*", -1.2, 1.2)])


def _next_word(paddle, state):
    return paddle.layer.fc(input=state, size=VOCABULARY, act=paddle.activation.Softmax())


@variants(
    beam_2={"beam_size": 2, "max_length": 6},
    beam_3={"beam_size": 3, "max_length": 8},
    beam_5={"beam_size": 5, "max_length": 5},
    best_2_of_4={"beam_size": 4, "num_results_per_sample": 2, "max_length": 6},
    cut_short={"beam_size": 3, "max_length": 2},
    greedy={"beam_size": 1, "max_length": 7},
)
def rnn(paddle, feed, options):
    def step(context, word):
        previous = paddle.layer.memory(name="state", size=SIZE)
        state = paddle.layer.fc(name="state", input=[context, word, previous], size=SIZE)
        return _next_word(paddle, state)

    context = paddle.layer.StaticInput(input=feed.features("context", 3))
    return _generate(paddle, step, [context], **options)


def lstm_with_boot_layer(paddle, feed):
    boot = feed.features("boot", SIZE)

    def step(word):
        previous = paddle.layer.memory(name="lstm", size=SIZE, boot_layer=boot)
        cell = paddle.layer.memory(name="cell", size=SIZE, boot_layer=boot)
        gates = paddle.layer.fc(input=[word, previous], size=4 * SIZE)
        lstm = paddle.layer.lstm_step(name="lstm", input=gates, state=cell, size=SIZE)
        paddle.layer.get_output(name="cell", input=lstm, arg_name="state")
        return _next_word(paddle, lstm)

    return _generate(paddle, step, [], beam_size=3, max_length=6)


def gru_with_attention(paddle, feed):
    source = feed.words("source", 9, 5, SEQ)
    keys = paddle.layer.fc(input=source, size=SIZE)
    boot = paddle.layer.fc(input=paddle.layer.first_seq(input=source), size=SIZE)

    def step(source, keys, word):
        previous = paddle.layer.memory(name="gru", size=SIZE, boot_layer=boot)
        context = paddle.networks.simple_attention(
            encoded_sequence=source, encoded_proj=keys, decoder_state=previous
        )
        gates = paddle.layer.fc(input=[context, word], size=3 * SIZE)
        gru = paddle.layer.gru_step(name="gru", input=gates, output_mem=previous, size=SIZE)
        return _next_word(paddle, gru)

    static = [paddle.layer.StaticInput(input=layer, is_seq=True) for layer in (source, keys)]
    return _generate(paddle, step, static, beam_size=3, max_length=7)
