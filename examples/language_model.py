"""A word-level LSTM language model, whose output layer shares the embedding's table.

The data holds *train.txt, *valid.txt and *test.txt, like the Penn Treebank: a sentence on each
line, with spaces between tokens.
"""

import math
import random

import _common
import sampan as paddle
from sampan import layer

END = "<e>"
TRAINING_RUN = 50  # words; a run crosses sentences, so that the model learns to use the last one
TEST_RUN = 1000


def read(options, part):
    _, lines = _common.read_lines(options, f"{options.prefix}{part}.txt")
    return [word for line in lines if line.strip() for word in (*line.split(), END)]


def runs(ids, length):
    """Cut the text into samples of (words, the word after each)."""
    inputs = [ids[-1], *ids[:-1]]  # the text ends with END, which also serves to start it
    return [(inputs[at : at + length], ids[at : at + length]) for at in range(0, len(ids), length)]


def network(words, size):
    ids = paddle.data_type.integer_value_sequence(words)
    table = paddle.attr.Param(name="table", initial_std=0.1)
    vectors = layer.embedding(layer.data("word", ids), size, param_attr=table)
    states = paddle.networks.simple_lstm(layer.dropout(vectors, 0.1), size)
    following = layer.mixed(
        size=words,
        input=layer.trans_full_matrix_projection(layer.dropout(states, 0.15), param_attr=table),
        act=paddle.activation.Softmax(),
        bias_attr=True,
    )
    return layer.cross_entropy_cost(following, layer.data("next_word", ids)), following


def perplexity(trainer, ids):
    samples = runs(ids, TEST_RUN)
    cost_per_run = trainer.test(_common.batches(samples, 4)).cost
    return {"perplexity": math.exp(cost_per_run * len(samples) / len(ids))}


def main(options):
    texts = [read(options, part) for part in ("train", "valid", "test")]
    vocabulary = paddle.text.Vocabulary.build(texts[:1], max_size=10_000, specials=["<unk>", END])
    train, valid, test = map(vocabulary.encode, texts)
    cost, following = network(len(vocabulary), options.size)
    parameters = paddle.parameters.create(cost)
    trainer = _common.train(
        cost,
        parameters,
        runs(train, TRAINING_RUN),
        lambda trainer: perplexity(trainer, valid),
        passes=options.passes,
        batch_size=12,
        rate=0.02 if options.quick else 0.004,
    )
    _common.save(options, following, parameters, {"word": vocabulary})
    _common.print_test(perplexity(trainer, test))


def generate(folder):
    """Write sentences that count up from a random one of 40 words."""
    for part, count in (("train", 2000), ("valid", 100), ("test", 100)):
        starts = random.choices(range(40), k=count)
        lines = [" ".join(f"w{(start + k) % 40}" for k in range(8)) for start in starts]
        (folder / f"{part}.txt").write_text("\n".join(lines))


if __name__ == "__main__":
    parser = _common.command_line(__doc__, passes=4, size=200, saves=True)
    parser.add_argument("--prefix", default="*", help="how the files' names start; default: *")
    _common.run(main, parser, generate)
