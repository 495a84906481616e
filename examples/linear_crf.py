"""Chunking with a linear CRF over sparse features of the words and parts of speech nearby.

The data holds train.txt and test.txt, like CoNLL-2000: on each line a word, its part of speech and
its tag (B-NP, I-NP, O and so on), with a blank line after each sentence.
"""

import io
import re

import _common
import sampan as paddle
from chunking import generate
from sampan import data_type, layer
from sampan.text import Vocabulary

WORD, PART_OF_SPEECH, TAG = range(3)
# A template reads one column, from one offset up to another.
TEMPLATES = [
    *((WORD, at, at + 1) for at in range(-2, 3)),
    *((WORD, at, at + 2) for at in (-1, 0)),
    *((PART_OF_SPEECH, at, at + length) for length in (1, 2, 3) for at in range(-2, 4 - length)),
]


def read(options, part):
    """Yield each sentence as (the features of each word, the tags)."""
    for block in _common.read_sentences(options, f"{part}.txt"):
        rows = [line.split() for _, line in block]
        for (where, line), row in zip(block, rows, strict=True):
            if len(row) != 3 or not re.fullmatch("O|[BI]-.+", row[TAG]):
                raise paddle.DataError(
                    f"{where}: expected a word, its part of speech and a tag, got {line[:80]!r}"
                )
        columns = [("<-2>", "<-1>", *column, "<+1>", "<+2>") for column in zip(*rows, strict=True)]
        features = [
            [
                f"{template} {' '.join(columns[column][at + begin : at + end])}"
                for template, (column, begin, end) in enumerate(TEMPLATES)
            ]
            for at in range(2, 2 + len(rows))
        ]
        yield features, [row[TAG] for row in rows]


def network(features, tags):
    present = layer.data("features", data_type.sparse_binary_vector_sequence(features))
    label = layer.data("tag", data_type.integer_value_sequence(tags))
    weights = paddle.attr.Param(initial_std=0, initial_mean=0, sparse_update=True)
    linear = paddle.activation.Linear()
    scores = layer.fc(present, tags, act=linear, param_attr=weights, bias_attr=False)
    transitions = paddle.attr.Param(name="transitions", initial_std=0, initial_mean=0)
    best = layer.crf_decoding(scores, tags, param_attr=transitions)
    paddle.evaluator.chunk(best, label, "IOB", num_chunk_types=tags // 2, name="chunks")
    return layer.crf(scores, label, param_attr=transitions), best


def main(options):
    train, test = list(read(options, "train")), list(read(options, "test"))
    each_word = (word for words, _ in train for word in words)
    features = Vocabulary.build(each_word, min_count=3, specials=[]).to_dict()
    types = sorted({tag[2:] for _, tags in train + test for tag in tags if tag != "O"})
    tags = Vocabulary([f"{place}-{kind}" for kind in types for place in "BI"] + ["O"])

    def sample(words, labels):
        return [[features[f] for f in word if f in features] for word in words], tags.encode(labels)

    def report(event):
        if isinstance(event, paddle.event.EndPass):
            print(f"pass {event.pass_id + 1}: training F1 {event.metrics['chunks.F1-score']:.4f}")

    train, test = ([sample(*sentence) for sentence in part] for part in (train, test))
    print(f"{len(features)} features, {len(tags)} tags")
    cost, best = network(len(features), len(tags))
    parameters = paddle.parameters.create(cost)
    optimizer = paddle.optimizer.Momentum(
        momentum=0,
        learning_rate=0.1,
        learning_rate_decay_a=1e-5,
        learning_rate_decay_b=0.25,
        regularization=paddle.optimizer.L2Regularization(1e-4),
        model_average=paddle.optimizer.ModelAverage(0.5),
    )
    trainer = paddle.trainer.SGD(cost, parameters, optimizer, extra_layers=[best])
    shuffled = paddle.reader.shuffle(lambda: train, len(train))
    trainer.train(paddle.batch(shuffled, 1), options.passes, report)

    # A saved model holds the weights' running average, which tags better than their last values.
    saved = io.BytesIO()
    trainer.save_parameter_to_tar(saved)
    parameters.init_from_tar(io.BytesIO(saved.getvalue()))
    print(f"test F1 {trainer.test(_common.batches(test, 100)).metrics['chunks.F1-score']:.4f}")


if __name__ == "__main__":
    _common.run(main, _common.command_line(__doc__, passes=10, size=None), generate)
