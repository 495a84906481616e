"""Semantic roles: given a parsed sentence and one of its predicates, say who did what to whom.

LSTMs of alternating direction and a CRF label the head word of each argument. The data holds
*train.conllu (see --train) and *test.conllu, like Universal Propositions: CoNLL-U's ten columns,
the sense of each predicate, and a column of roles for each predicate.
"""

import random

import numpy as np

import _common
import sampan as paddle
from sampan import activation, layer

WIDTHS = {"word": 32, "part_of_speech": 16, "relation": 32, "link": 32, "predicate": 32}
FORM, PART_OF_SPEECH, HEAD, RELATION, SENSE, FIRST_ROLE = 1, 4, 6, 7, 10, 11
NO_ROLE = "_"
DEPTH = 4
DROPOUT = 0.2


def link(row, predicate):
    """Say where a word stands, seen from the predicate: in the tree, and in the sentence."""
    if row is predicate:
        return "self"
    ties = row[HEAD] == predicate[0], row[0] == predicate[HEAD], row[HEAD] == predicate[HEAD]
    return str((*ties, int(row[0]) < int(predicate[0])))


def propositions(block):
    """Yield for each predicate of a sentence the columns of features, then the roles."""
    lines = [(where, line.rstrip().split("\t")) for where, line in block if line[0] != "#"]
    for where, row in lines:
        if not row[0][:1].isdecimal() or len(row) < SENSE:
            raise paddle.DataError(f"{where}: expected a number and more columns, between tabs")
    lines = [(where, row) for where, row in lines if row[0].isdecimal()]  # not 8.1 or 3-4
    rows = [row for _, row in lines]
    predicates = [row for row in rows if row[SENSE:FIRST_ROLE] not in ([], ["_"])]
    for column, predicate in enumerate(predicates, FIRST_ROLE):
        for where, row in lines:
            if len(row) <= column:
                raise paddle.DataError(f"{where}: expected roles for {len(predicates)} predicates")
        yield (
            [row[FORM].lower() for row in rows],
            [row[PART_OF_SPEECH] for row in rows],
            [row[RELATION] for row in rows],
            [link(row, predicate) for row in rows],
            [predicate[SENSE]] * len(rows),
            [NO_ROLE if row[column] == "V" else row[column] for row in rows],
        )


def read(options, part):
    """Return the list of propositions of each sentence that has any."""
    blocks = _common.read_sentences(options, f"*{part}.conllu")
    sentences = [found for block in blocks if (found := list(propositions(block)))]
    if not sentences:
        raise paddle.DataError(f"*{part}.conllu names no predicate in column {SENSE + 1}")
    return sentences


def network(vocabularies, size):
    *inputs, label = (
        layer.data(name, paddle.data_type.integer_value_sequence(len(vocabulary)))
        for name, vocabulary in zip([*WIDTHS, "role"], vocabularies, strict=True)
    )
    table = paddle.attr.Param(initial_std=0.1)
    vectors = [layer.embedding(ids, WIDTHS[ids.name], param_attr=table) for ids in inputs]
    below = [layer.dropout(layer.concat(vectors), DROPOUT)]
    for level in range(DEPTH):  # each level reads the features and the level below it
        gates = layer.fc(below, 4 * size, act=activation.Linear())
        below = [below[0], layer.dropout(layer.lstmemory(gates, reverse=level % 2 == 1), DROPOUT)]
    scores = layer.fc(below, label.size, act=activation.Linear())
    transitions = paddle.attr.Param(name="transitions")
    best = layer.crf_decoding(scores, label.size, param_attr=transitions)
    return layer.crf(scores, label, param_attr=transitions), best


def score(best, parameters, samples):
    """Return the F1 of the arguments, each of which must have the right word and role."""
    found = paddle.Model(best, parameters).predict([sample[:-1] for sample in samples]).values
    truth = np.concatenate([sample[-1] for sample in samples])
    right = np.count_nonzero((found == truth) & (truth != 0))
    return {"F1": 2 * right / max(np.count_nonzero(found) + np.count_nonzero(truth), 1)}


def main(options):
    parts = *_common.hold_out(read(options, options.train), 0.1), read(options, "test")
    parts = [[one for sentence in part for one in sentence] for part in parts]
    *columns, roles = zip(*parts[0], strict=True)
    build = paddle.text.Vocabulary.build
    # A predicate is counted once for a sample, not once for each word.
    vocabularies = [build(map(set, column), min_count=3) for column in columns]
    vocabularies.append(build(roles, specials=[NO_ROLE, "<unk>"]))

    def sample(proposition):
        return [v.encode(column) for v, column in zip(vocabularies, proposition, strict=True)]

    train, valid, test = (list(map(sample, part)) for part in parts)
    cost, best = network(vocabularies, options.size)
    parameters = paddle.parameters.create(cost)
    _common.train(
        cost,
        parameters,
        train,
        lambda _: score(best, parameters, valid),
        passes=options.passes,
        batch_size=32,
        rate=0.02 if options.quick else 0.006,
    )
    _common.save(options, best, parameters, dict(zip([*WIDTHS, "role"], vocabularies, strict=True)))
    _common.print_test(score(best, parameters, test))


def generate(folder):
    """Write sentences of a noun, a verb and a noun, whose roles swap if the verb is passive."""
    verbs = {"sees": ("ARG0", "ARG1"), "seen": ("ARG1", "ARG0")}
    for part, count in (("train", 300), ("test", 50)):
        text = ""
        for verb in random.choices(list(verbs), k=count):
            first, second = random.sample(["dog", "cat", "child", "bird"], 2)
            text += (
                f"1 {first} _ _ NN _ 2 dep _ _ _ {verbs[verb][0]}\n"
                f"2 {verb} _ _ VB _ 0 root _ _ see.01 V\n"
                f"3 {second} _ _ NN _ 2 dep _ _ _ {verbs[verb][1]}\n\n"
            )
        (folder / f"{part}.conllu").write_text(text.replace(" ", "\t"))


if __name__ == "__main__":
    parser = _common.command_line(__doc__, passes=12, size=64, saves=True)
    parser.add_argument("--train", default="train", help="train on *TRAIN.conllu; default: train")
    _common.run(main, parser, generate)
