"""Chunking: bidirectional LSTMs and a CRF find the phrases of a sentence.

The data holds train.txt and test.txt, like CoNLL-2000: on each line a word, its part of speech and
its tag (B-NP, I-NP, O and so on), with a blank line after each sentence.
"""

import random
import re

import _common
import sampan as paddle
from sampan import layer

WIDTHS = {"word": 64, "part_of_speech": 32, "suffix": 24, "shape": 8}
DROPOUT = 0.3


def features(word, part_of_speech):
    plain = re.sub(r"\d", "0", word.lower())
    shape = "upper" if word.isupper() else "title" if word[0].isupper() else "lower"
    return plain, part_of_speech, plain[-3:], shape


def read(options, part):
    """Yield each sentence as columns: one for each feature, then the tags."""
    for block in _common.read_sentences(options, f"{part}.txt"):
        rows, before = [], "O"
        for where, line in block:
            fields = line.split()
            if len(fields) < 3 or not re.fullmatch("O|[BI]-.+", tag := fields[-1]):
                raise paddle.DataError(
                    f"{where}: expected a word, its part of speech and a tag, got {line[:80]!r}"
                )
            if tag != "O" and tag[1:] != before[1:]:
                tag = "B" + tag[1:]  # some files start a chunk with I
            rows.append((*features(*fields[:2]), tag))
            before = tag
        yield list(zip(*rows, strict=True))


def network(vocabularies, tags, size):
    def ids(name, vocabulary):
        return layer.data(name, paddle.data_type.integer_value_sequence(len(vocabulary)))

    table = paddle.attr.Param(initial_std=0.1)
    columns = zip(WIDTHS.items(), vocabularies, strict=True)
    x = layer.concat(
        [layer.embedding(ids(name, v), width, param_attr=table) for (name, width), v in columns]
    )
    for _ in range(2):
        x = paddle.networks.bidirectional_lstm(layer.dropout(x, DROPOUT), size, return_seq=True)
    scores = layer.fc(layer.dropout(x, DROPOUT), len(tags), act=paddle.activation.Linear())

    label = ids("tag", tags)
    transitions = paddle.attr.Param(name="transitions")
    allowed = [[b[0] != "I" or a[1:] == b[1:] for b in tags] for a in tags]
    best = layer.crf_decoding(scores, len(tags), param_attr=transitions, allowed=allowed)
    paddle.evaluator.chunk(best, label, "IOB", num_chunk_types=len(tags) // 2, name="chunks")
    return layer.crf(scores, label, param_attr=transitions), best


def score(trainer, samples):
    return {"F1": trainer.test(_common.batches(samples, 100)).metrics["chunks.F1-score"]}


def main(options):
    train, valid = _common.hold_out(list(read(options, "train")), 0.05)
    test = list(read(options, "test"))
    columns = list(zip(*train, strict=True))[:-1]
    vocabularies = [paddle.text.Vocabulary.build(column, min_count=2) for column in columns]
    types = sorted({tag[2:] for *_, tags in train + valid + test for tag in tags if tag != "O"})
    tags = paddle.text.Vocabulary([f"{place}-{kind}" for kind in types for place in "BI"] + ["O"])

    def sample(sentence):
        return [v.encode(column) for v, column in zip([*vocabularies, tags], sentence, strict=True)]

    train, valid, test = (list(map(sample, part)) for part in (train, valid, test))
    cost, best = network(vocabularies, tags, options.size)
    parameters = paddle.parameters.create(cost)
    trainer = _common.train(
        cost,
        parameters,
        train,
        lambda trainer: score(trainer, valid),
        passes=options.passes,
        batch_size=32,
        rate=0.02 if options.quick else 0.005,
        extra_layers=[best],
    )
    _common.save(options, best, parameters, dict(zip(WIDTHS, vocabularies, strict=True), tag=tags))
    _common.print_test(score(trainer, test))


def generate(folder):
    """Write sentences of a few phrases, in which a noun's tag depends on the word before it."""
    phrases = [
        "the DT B-NP\ndog NN I-NP",
        "the DT B-NP\nold JJ I-NP\nboat NN I-NP",
        "sees VBZ B-VP\ndog NN B-NP",
        "has VBZ B-VP\nleft VBN I-VP",
        "in IN B-PP\nboat NN B-NP",
        "and CC O",
    ]
    for part, count in (("train", 300), ("test", 50)):
        sentences = ["\n".join(random.choices(phrases, k=4)) for _ in range(count)]
        (folder / f"{part}.txt").write_text("\n\n".join(sentences))


if __name__ == "__main__":
    _common.run(main, _common.command_line(__doc__, passes=10, size=128, saves=True), generate)
