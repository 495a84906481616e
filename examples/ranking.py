"""Learning to rank a query's documents, from pairs (`rank_cost`) or whole lists (`lambda_cost`).

The data is one *.txt file in the format of LETOR's MQ2008: "GRADE qid:QUERY 1:VALUE 2:VALUE ..."
on each line. A query with fewer than 5 documents, or with no relevant one, is left out. A fifth
of the others test the model by NDCG over the top 5, and a fifth of the rest validate it.
"""

import itertools
import random
import re

import numpy as np

import _common
import sampan as paddle
from sampan import activation, data_type, layer

TOP = 5
LINE = re.compile(r"(\d)\s+qid:(\S+)((?:\s+\d{1,4}:[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)+)")


def read(options):
    """Return (features, grades) for each query, with a row for each document."""
    name, lines = _common.read_lines(options, "*.txt")
    queries, width = {}, 0
    for number, line in enumerate(lines, 1):
        if not (line := line.partition("#")[0].strip()):
            continue
        if not (match := LINE.fullmatch(line)):
            raise paddle.DataError(
                f"{name}:{number}: expected 'GRADE qid:QUERY 1:VALUE ...', got {line[:80]!r}"
            )
        values = {int(i): float(v) for i, v in (pair.split(":") for pair in match[3].split())}
        queries.setdefault(match[2], []).append((values, [int(match[1])]))
        width = max(width, max(values) + 1)
    return [
        (np.array([[row.get(i, 0) for i in range(width)] for row in rows]), np.array(grades))
        for rows, grades in (zip(*documents, strict=True) for documents in queries.values())
        if len(rows) >= TOP and np.any(grades)
    ]


def scorer(name, kind, size):
    """Score each document. The parameters have names, so that every scorer shares them."""
    weights, bias, output = (paddle.attr.Param(name=n) for n in ("weights", "bias", "output"))
    hidden = layer.fc(layer.data(name, kind), size, param_attr=weights, bias_attr=bias)
    return layer.fc(hidden, 1, act=activation.Linear(), param_attr=output, bias_attr=False)


def pairs(queries):
    for features, grades in queries:
        for i, j in itertools.permutations(range(len(grades)), 2):
            if grades[i] > grades[j]:
                yield features[i], features[j], [1]


def ndcg(scores, parameters, queries):
    model = paddle.inference.Inference(parameters, scores)
    discounts = 1 / np.log2(2 + np.arange(TOP))
    total = 0
    for features, grades in queries:
        gains = 2.0 ** grades.ravel() - 1
        order = np.argsort(-model.infer([(features,)]).ravel())
        total += (gains[order][:TOP] @ discounts) / (np.sort(gains)[::-1][:TOP] @ discounts)
    return {"NDCG": total / len(queries)}


def main(options):
    rest, test = _common.hold_out(read(options), 0.2)
    train, valid = _common.hold_out(rest, 0.2)
    width = train[0][0].shape[1]
    scores = scorer("documents", data_type.dense_vector_sequence(width), options.size)
    if options.cost == "lambda":
        grades = layer.data("grades", data_type.dense_vector_sequence(1))
        cost, samples, batch_size = layer.lambda_cost(scores, grades, NDCG_num=TOP), train, 4
    else:
        document = data_type.dense_vector(width)
        left, right = (scorer(name, document, options.size) for name in ("left", "right"))
        cost = layer.rank_cost(left, right, layer.data("left_wins", data_type.dense_vector(1)))
        samples, batch_size = list(pairs(train)), 256
    parameters = paddle.parameters.create(cost)
    _common.train(
        cost,
        parameters,
        samples,
        lambda _: ndcg(scores, parameters, valid),
        passes=options.passes,
        batch_size=batch_size,
        rate=0.02 if options.quick else 0.003,
    )
    _common.print_test(ndcg(scores, parameters, test))


def generate(folder):
    """Write 100 queries of 10 documents, graded by the difference between two features."""
    lines = []
    for query, _ in itertools.product(range(100), range(10)):
        a, b, c = (random.random() for _ in range(3))
        lines.append(f"{(a - b > 0) + (a - b > 0.4)} qid:{query} 1:{a:.3f} 2:{b:.3f} 3:{c:.3f}")
    (folder / "queries.txt").write_text("\n".join(lines))


if __name__ == "__main__":
    parser = _common.command_line(__doc__, passes=10, size=16)
    parser.add_argument("--cost", choices=["lambda", "rank"], default="lambda")
    _common.run(main, parser, generate)
