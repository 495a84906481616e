"""A document classifier over nested sequences: words make sentences, and sentences a document.

The data holds a file for each document, train/CLASS/*.txt and test/CLASS/*.txt, like the IMDB
reviews. A class with no test folder, such as IMDB's unlabelled one, is left out.
"""

import random
import re
from pathlib import Path

import _common
import sampan as paddle
from sampan import activation, layer, networks, pooling

SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+|(?<=[\u3002\uff01\uff1f])|<br\s*/?>|\n\s*\n")
DROPOUT = 0.5


def read(options, part):
    """Yield (sentences of words, class) for each document that is not blank."""
    for name, text in _common.read_files(options, f"{part}/*/*.txt").items():
        sentences = list(filter(None, map(paddle.text.tokenize, SENTENCE_BREAK.split(text))))
        if sentences:
            yield sentences, Path(name).parent.name


def network(words, classes, size):
    document = layer.data("document", paddle.data_type.integer_value_sub_sequence(words))
    vectors = layer.embedding(document, size, param_attr=paddle.attr.Param(initial_std=0.05))

    def read_sentence(sentence):  # a step of a group over nested data gets a whole sequence
        states = networks.simple_gru2(sentence, size)
        return layer.pooling(layer.concat([sentence, states]), pooling.Max())

    sentences = layer.recurrent_group(read_sentence, layer.dropout(vectors, DROPOUT))
    states = networks.bidirectional_gru(layer.dropout(sentences, DROPOUT), size, return_seq=True)
    summary = layer.pooling(states, pooling.Avg())
    probabilities = layer.fc(summary, classes, act=activation.Softmax())
    label = layer.data("label", paddle.data_type.integer_value(classes))
    return layer.classification_cost(probabilities, label), probabilities


def score(trainer, samples):
    metrics = trainer.test(_common.batches(samples, 50)).metrics
    return {"accuracy": 1 - metrics["classification_error_evaluator"]}


def main(options):
    test = list(read(options, "test"))
    classes = paddle.text.Vocabulary(sorted({label for _, label in test}))
    if len(classes) < 2:
        raise paddle.DataError(f"test/ must hold two classes or more, but holds {list(classes)}")
    labelled = [document for document in read(options, "train") if document[1] in classes]
    train, valid = _common.hold_out(labelled, 0.1)
    sentences = (sentence for document, _ in train for sentence in document)
    vocabulary = paddle.text.Vocabulary.build(sentences, min_count=5, max_size=20_000)

    def samples(documents):
        return [(list(map(vocabulary.encode, text)), classes[label]) for text, label in documents]

    train, valid, test = map(samples, (train, valid, test))
    cost, probabilities = network(len(vocabulary), len(classes), options.size)
    parameters = paddle.parameters.create(cost)
    trainer = _common.train(
        cost,
        parameters,
        train,
        lambda trainer: score(trainer, valid),
        passes=options.passes,
        batch_size=16,
        rate=0.02 if options.quick else 0.003,
    )
    _common.save(options, probabilities, parameters, {"document": vocabulary, "label": classes})
    _common.print_test(score(trainer, test))


def generate(folder):
    """Write documents in which one sentence of four gives the verdict."""
    filler = ["the", "film", "plot", "cast", "was", "long", "new", "quite"]
    for part, count in (("train", 150), ("test", 25)):
        for label in ("good", "bad"):
            (folder / part / label).mkdir(parents=True)
            for number in range(count):
                sentences = [random.choices(filler, k=random.randint(2, 6)) for _ in range(4)]
                random.choice(sentences).insert(1, label)
                text = " ".join(" ".join(sentence) + "." for sentence in sentences)
                (folder / part / label / f"{number}.txt").write_text(text)


if __name__ == "__main__":
    _common.run(main, _common.command_line(__doc__, passes=4, size=64, saves=True), generate)
