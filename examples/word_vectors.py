"""Word vectors, learned by predicting each word from the mean vector of its neighbours.

Neither cost computes a softmax over the vocabulary: `hsigmoid` makes the binary decisions on a
tree's path to the word, and `nce` tells the word from a few drawn at random.

The data holds *train.txt, *valid.txt and *test.txt, like the Penn Treebank, with spaces between
tokens. Accuracy is how often a word fits its place better than a different word of the same text.
"""

import random

import numpy as np

import _common
import sampan as paddle
from sampan import data_type, layer

REACH = 2  # words on each side
BATCH_SIZE = 256
RATE = 0.1


def read(options, part):
    name, lines = _common.read_lines(options, f"*{part}.txt")
    words = " ".join(lines).split()
    if len(words) <= 2 * REACH:
        raise paddle.DataError(f"{name} has {len(words)} words, but needs {2 * REACH + 1} or more")
    return words


def columns(ids, places):
    """Return a batch as whole columns, which are fed with no Python work for each sample."""
    around = np.r_[-REACH:0, 1 : REACH + 1]
    return {"neighbours": ids[places[:, None] + around], "word": ids[places]}


def network(options, counts):
    neighbours = layer.data("neighbours", data_type.integer_value_sequence(len(counts)))
    word = layer.data("word", data_type.integer_value(len(counts)))
    table = paddle.attr.Param(name="vectors", initial_std=0.1, sparse_update=True)
    vectors = layer.embedding(neighbours, options.size, param_attr=table)
    context = layer.pooling(vectors, paddle.pooling.Avg())
    rows = paddle.attr.Param(initial_std=0.01, sparse_update=True)
    if options.cost == "hsigmoid":
        return layer.hsigmoid(context, word, param_attr=rows)
    noise = (counts + 1) ** 0.75
    return layer.nce(context, word, param_attr=rows, neg_distribution=noise / noise.sum())


def accuracy(cost, parameters, ids):
    true = columns(ids, np.arange(REACH, len(ids) - REACH))
    false = {**true, "word": np.random.default_rng(0).permutation(true["word"])}
    right = paddle.infer(cost, parameters, true) < paddle.infer(cost, parameters, false)
    return f"accuracy {right[true['word'] != false['word']].mean():.4f}"


def main(options):
    texts = [read(options, part) for part in ("train", "valid", "test")]
    vocabulary = paddle.text.Vocabulary.build(texts[:1], min_count=2)
    train, valid, test = (np.array(vocabulary.encode(text)) for text in texts)
    cost = network(options, np.bincount(train, minlength=len(vocabulary)))
    parameters = paddle.parameters.create(cost)
    generator = np.random.default_rng(options.seed)

    def batches():
        places = generator.permutation(np.arange(REACH, len(train) - REACH))
        for at in range(0, len(places), BATCH_SIZE):
            yield columns(train, places[at : at + BATCH_SIZE])

    def report(event):
        if isinstance(event, paddle.event.EndPass):
            print(f"pass {event.pass_id + 1}: validation {accuracy(cost, parameters, valid)}")

    trainer = paddle.trainer.SGD(cost, parameters, paddle.optimizer.AdaGrad(learning_rate=RATE))
    trainer.train(batches, options.passes, report)

    vectors = parameters["vectors"]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    for word in range(len(vocabulary) // 100, len(vocabulary) // 10, len(vocabulary) // 100 + 1):
        itself, *nearest = vocabulary.decode(np.argsort(-vectors @ vectors[word])[:6])
        print(f"{itself}: {' '.join(nearest)}")
    print("test", accuracy(cost, parameters, test))


def generate(folder):
    """Write lines that count up from a random one of 40 words."""
    for part, count in (("train", 200), ("valid", 20), ("test", 20)):
        starts = random.choices(range(40), k=count)
        lines = [" ".join(f"w{(start + k) % 40}" for k in range(50)) for start in starts]
        (folder / f"{part}.txt").write_text("\n".join(lines))


if __name__ == "__main__":
    parser = _common.command_line(__doc__, passes=3, size=64)
    parser.add_argument("--cost", choices=["hsigmoid", "nce"], default="hsigmoid")
    _common.run(main, parser, generate)
