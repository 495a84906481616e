"""Click-through prediction: a wide and deep model with a factorization machine.

The data is a file like Criteo's, or a folder with one named train*.txt*: on each line, separated
by tabs, 1 for a click or else 0, 13 counts and 26 categories. It is streamed, so it may be of any
length. The first 80% of its rows train the model, and the rest test it.
"""

import itertools
import math
import random
import zlib

import _common
import sampan as paddle
from sampan import activation, data_type, layer

COUNTS, CATEGORIES = 13, 26
FIELDS = COUNTS + CATEGORIES
ROWS = 2**20  # of each table; every value of every field is hashed to one
FACTORS = 8
BATCH_SIZE = 16
FEEDING = {"features": 0, "fields": 0, "click": 1}


def read(path, encoding):
    """Return a reader of (a table row for each field, the label)."""
    numbers = dict.fromkeys(range(1 + COUNTS), int)
    table = paddle.reader.table(
        path, range(1 + FIELDS), numbers, missing="", delimiter="\t", encoding=encoding
    )

    def sample(cells):
        click, counts, categories = cells[0], cells[1 : 1 + COUNTS], cells[1 + COUNTS :]
        if click not in (0, 1):
            raise paddle.DataError(f"{path}: a row starts with {click!r}, but a label is 0 or 1")
        buckets = [n if n == "" or n < 2 else 1 + int(math.log2(n)) for n in counts]
        values = enumerate([*buckets, *categories])
        return [zlib.crc32(f"{field}:{value}".encode()) % ROWS for field, value in values], click

    return paddle.reader.map_readers(sample, table)


def network(size):
    def table(std):  # a step reads and writes only the rows in its batch
        return paddle.attr.Param(sparse_update=True, initial_std=std, initial_mean=0)

    # The same ids arrive twice: as a sparse vector, and as a sequence to look up one by one.
    features = layer.data("features", data_type.sparse_binary_vector(ROWS))
    fields = layer.data("fields", data_type.integer_value_sequence(ROWS))
    click = layer.data("click", data_type.integer_value(2))

    wide = layer.fc(features, 1, act=activation.Linear(), param_attr=table(0))
    pairs = layer.factorization_machine(features, FACTORS, param_attr=table(0.01))
    vectors = layer.embedding(fields, FACTORS, param_attr=table(0.01))
    deep = layer.first_seq(layer.seq_reshape(vectors, FIELDS * FACTORS))
    for _ in range(2):
        deep = layer.fc(deep, size, act=activation.Relu())
    deep = layer.fc(deep, 1, act=activation.Linear())

    logit = layer.addto([wide, pairs, deep])
    chances = layer.concat([0 * logit, logit], act=activation.Softmax())
    paddle.evaluator.auc(chances, click, name="AUC")
    return layer.cross_entropy_cost(chances, click)


def main(options):
    paths = sorted(options.data.glob("train*.txt*")) if options.data.is_dir() else [options.data]
    if len(paths) != 1:
        raise paddle.DataError(f"{options.data} has {len(paths)} files named train*.txt*, not 1")
    samples = read(paths[0], options.encoding)
    boundary = int(0.8 * sum(1 for _ in samples()))
    if not boundary:
        raise paddle.DataError(f"{paths[0]} has too few rows to train and test")

    def batches(begin, end):
        part = paddle.batch(lambda: itertools.islice(samples(), begin, end), BATCH_SIZE)
        return paddle.reader.buffered(part, 64)

    def report(event):  # a batch is scored before it is learned, so pass 1 is also a validation
        if isinstance(event, paddle.event.EndPass):
            print(f"pass {event.pass_id + 1}: training AUC {event.metrics['AUC']:.4f}")

    cost = network(options.size)
    optimizer = paddle.optimizer.AdaGrad(learning_rate=0.05 if options.quick else 0.01)
    trainer = paddle.trainer.SGD(cost, paddle.parameters.create(cost), optimizer)
    trainer.train(batches(0, boundary), options.passes, report, FEEDING)
    print(f"test AUC {trainer.test(batches(boundary, None), FEEDING).metrics['AUC']:.4f}")


def generate(folder):
    """Write rows that are clicked if the first count is high, or the first category is "a"."""
    lines = []
    for _ in range(1200):
        counts = random.choices(range(8), k=COUNTS)
        categories = random.choices(["a", "b", "c", ""], k=CATEGORIES)
        click = int(counts[0] > 3 or categories[0] == "a")
        lines.append("\t".join(map(str, [click, *counts, *categories])))
    (folder / "train.txt").write_text("\n".join(lines))


if __name__ == "__main__":
    _common.run(main, _common.command_line(__doc__, passes=1, size=64), generate)
