"""Translation by an encoder and a decoder with attention, and beam search.

The data holds train*.en, val*.en and test*.en, and the same for .de, like Multi30k: a sentence on
each line, with spaces between tokens. Scoring needs the package sacrebleu.
"""

import math
import random

import sacrebleu

import _common
import sampan as paddle
from sampan import activation, layer, networks

SPECIALS = ["<s>", "<e>", "<unk>"]
START, END, UNKNOWN = range(3)
DROPOUT = 0.2


def read(options, part):
    """Return pairs of token lists, without those of which one side is blank."""
    source_name, sources = _common.read_lines(options, f"{part}*.{options.source}")
    target_name, targets = _common.read_lines(options, f"{part}*.{options.target}")
    for lines in (sources, targets):
        while not lines[-1].strip() and len(lines) > min(len(sources), len(targets)):
            lines.pop()
    if len(sources) != len(targets):
        raise paddle.DataError(
            f"{source_name} has {len(sources)} lines, but {target_name} has {len(targets)}"
        )
    pairs = [(a.split(), b.split()) for a, b in zip(sources, targets, strict=True)]
    if not any(map(all, pairs)):
        raise paddle.DataError(f"no line has text in both {source_name} and {target_name}")
    return list(filter(all, pairs))


def words(name, count):
    return layer.data(name, paddle.data_type.integer_value_sequence(count))


def table(name):
    return paddle.attr.Param(name=name, initial_std=0.1)


def linear(inputs, size):
    return layer.fc(inputs, size, act=activation.Linear(), bias_attr=False)


def encoder_and_step(source_words, target_words, size):
    """Return the decoder's step, and the static inputs that it takes after the previous word."""
    vectors = layer.embedding(words("source", source_words), size, param_attr=table("source_table"))
    states = networks.bidirectional_gru(layer.dropout(vectors, DROPOUT), size, return_seq=True)
    encoded = layer.dropout(states, DROPOUT)
    start = layer.fc(layer.pooling(encoded, paddle.pooling.Avg()), size, act=activation.Tanh())

    def step(previous, encoded, keys):
        # One GRU reads the previous word and asks where to look; a second reads what was there.
        before = layer.memory("state", size, boot_layer=start)
        query = layer.gru_step(linear(previous, 3 * size), before)
        context = networks.simple_attention(encoded, keys, query)
        state = layer.gru_step(linear(context, 3 * size), query, name="state")
        summary = layer.dropout(layer.fc([state, context, previous], size), DROPOUT)
        scores = layer.trans_full_matrix_projection(summary, param_attr=table("target_table"))
        return layer.mixed(target_words, scores, act=activation.Softmax(), bias_attr=True)

    return step, [layer.StaticInput(encoded), layer.StaticInput(linear(encoded, size))]


# Both networks count their automatic names from zero and call their group "decoder", so the search
# finds the trained parameters.
def training_cost(source_words, target_words, size):
    with paddle.scope():
        step, statics = encoder_and_step(source_words, target_words, size)
        previous = words("previous", target_words)
        vectors = layer.embedding(previous, size, param_attr=table("target_table"))
        following = layer.recurrent_group(step, [vectors, *statics], name="decoder")
        return layer.cross_entropy_cost(following, words("target", target_words))


def search(source_words, target_words, size):
    with paddle.scope():
        step, statics = encoder_and_step(source_words, target_words, size)
        inputs = [layer.GeneratedInput(target_words, "target_table", size), *statics]
        return layer.beam_search(
            step, inputs, START, END, beam_size=5, max_length=60, name="decoder", length_penalty=1.0
        )


def translate(model, samples):
    """Yield the ids of each sample's best translation, without marks and unknown words."""
    for results in model.generate([sample[:1] for sample in samples]):
        ids, _ = results[0]
        yield [token for token in ids if token > UNKNOWN]


def main(options):
    parts = [read(options, part) for part in ("train", "val", options.test)]
    source, target = (
        paddle.text.Vocabulary.build(side, min_count=3, max_size=30_000, specials=SPECIALS)
        for side in zip(*parts[0], strict=True)
    )

    def sample(pair):
        ids = target.encode(pair[1])
        return source.encode(pair[0]), [START, *ids], [*ids, END]

    train, valid, test = (list(map(sample, pairs)) for pairs in parts)

    def validate(trainer):
        cost = trainer.test(_common.batches(valid, 50)).cost * len(valid)
        return {"perplexity": math.exp(cost / sum(len(ids) for *_, ids in valid))}

    shape = len(source), len(target), options.size
    rate = 0.02 if options.quick else 0.002
    cost = training_cost(*shape)
    parameters = paddle.parameters.create(cost)
    _common.train(
        cost, parameters, train, validate, passes=options.passes, batch_size=64, rate=rate
    )
    translations = search(*shape)
    _common.save(options, translations, parameters, {"source": source, "target": target})
    model = paddle.Model(translations, parameters)
    lines = [" ".join(target.decode(ids)) for ids in translate(model, test)]
    if options.output:
        options.output.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    bleu = sacrebleu.BLEU(force=True)  # do not warn that the text is tokenised
    result = bleu.corpus_score(lines, [[" ".join(reference) for _, reference in parts[2]]])
    print(f"{bleu.get_signature()}\ntest BLEU {result.score:.1f}")


def generate(folder):
    """Write a language pair in which a sentence is translated word by word, backwards."""
    for part, count in (("train", 2500), ("val", 50), ("test", 50)):
        rows = [random.sample(range(15), random.randint(3, 7)) for _ in range(count)]
        for language, order in (("en", 1), ("de", -1)):
            lines = [" ".join(f"{language}{word}" for word in row[::order]) for row in rows]
            (folder / f"{part}.{language}").write_text("\n".join(lines))


if __name__ == "__main__":
    parser = _common.command_line(__doc__, passes=6, size=256, saves=True)
    parser.add_argument("--source", default="en", help="the source files' ending; default: en")
    parser.add_argument("--target", default="de", help="the target files' ending; default: de")
    parser.add_argument("--test", default="test", help="how the test files' names start")
    parser.add_argument(
        "--output", type=_common.new_file, help="a file for the test set's translations"
    )
    _common.run(main, parser, generate)
