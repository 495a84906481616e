"""The CTC costs, evaluator and decoders, against enumeration of all alignments."""

import collections
import itertools
import math
import os
import signal
import sys
import threading

import numpy as np
import pytest

import sampan as paddle
from engine_case import Case, Stepper
from sampan import DataError, ModelError, Ragged, activation, ctc, data_type, layer


def random_frames(random, frames, classes):
    return random.dirichlet(np.full(classes, 0.6), frames).astype(np.float32)


def transcripts(frames, blank):
    """The probability of every label sequence."""
    totals = collections.defaultdict(float)
    for path in itertools.product(range(frames.shape[1]), repeat=len(frames)):
        labels = tuple(c for c, _ in itertools.groupby(path) if c != blank)
        totals[labels] += math.prod(float(row[c]) for row, c in zip(frames, path, strict=True))
    return totals


def costs(function, frames, labels, classes=3, **options):
    case = Case()
    x = case.given(data_type.dense_vector_sequence(classes), frames)
    cost = function(x, case.given(data_type.integer_value_sequence(classes - 1), labels), **options)
    return case.infer(cost, case.parameters(cost))[0]["value"].values.ravel()


@pytest.mark.parametrize("length", range(6))
def test_costs_of_every_label_sequence(length):
    frames = random_frames(np.random.default_rng(length), length, 4)
    for function, rows, blank in [(layer.ctc, frames, 3), (layer.warp_ctc, np.log(frames) + 5, 1)]:
        wanted = {k: p for k, p in transcripts(frames, blank).items() if 3 not in k}
        options = {"blank": blank} if function is layer.warp_ctc else {}
        found = costs(function, [rows] * len(wanted), list(wanted), 4, **options)
        np.testing.assert_allclose(found, -np.log(list(wanted.values())), 1e-5, 1e-5)


def test_a_sample_that_cannot_be_aligned_costs_nothing_and_warns():
    case = Case()
    x = case.given(data_type.dense_vector_sequence(3), [np.ones((n, 3)) for n in (2, 2, 3, 2)])
    label = case.given(data_type.integer_value_sequence(2), [[0], [], [0, 0], [0, 0]])
    uniform = layer.fc(x, 3, activation.Softmax(), param_attr=paddle.attr.Param(initial_std=0))
    cost = layer.ctc(uniform, label, size=3, name="too_few_frames")
    parameters = paddle.parameters.create(cost)
    with pytest.warns(UserWarning, match="too_few_frames.*cannot be aligned"):
        found = paddle.infer(cost, parameters, case.samples)
    np.testing.assert_allclose(found.ravel(), [1.098612, 2.197225, 3.295837, 0], 1e-6)

    with_it = Stepper(case, [cost], parameters).step().gradients
    case.columns = {name: column[:3] for name, column in case.columns.items()}
    for name, gradient in Stepper(case, [cost], parameters).step().gradients.items():
        np.testing.assert_allclose(with_it[name], gradient, 1e-6)


def test_long_and_unlikely_sequences_are_exact():
    frames, labels = 3000, 400
    # Of labels with no adjacent repeats there are (frames + labels choose 2 * labels) alignments.
    wanted = frames * math.log(3) - math.log(math.comb(frames + labels, 2 * labels))
    found = costs(layer.ctc, [np.full((frames, 3), 1 / 3)], [[0, 1] * (labels // 2)])
    np.testing.assert_allclose(found, wanted, 1e-6)
    np.testing.assert_allclose(costs(layer.warp_ctc, [[[0, -500, 0]]], [[1]]), 500 + math.log(2))


def test_zero_probabilities():
    found = costs(layer.ctc, [[[1, 0, 0], [0, 0, 1]]] * 2, [[0], [1]])
    assert found.tolist() == [0, math.inf]


def test_bad_samples_are_refused():
    with pytest.raises(DataError, match="sample 1: got the id 0, which is the blank"):
        costs(layer.warp_ctc, [np.ones((2, 3))] * 2, [[1], [0]])
    with pytest.raises(DataError, match=r"sample 0: .* is -0.5, but must be a probability"):
        costs(layer.ctc, [[[-0.5, 1, 1]]], [[0]])


def test_bad_networks_are_refused():
    x = layer.data("x", data_type.dense_vector_sequence(4))
    label = layer.data("label", data_type.integer_value_sequence(3))
    with pytest.raises(ModelError, match="size is 3, but must be 4"):
        layer.ctc(x, label, size=3)
    with pytest.raises(ModelError, match="must be Linear"):
        layer.warp_ctc(layer.addto(x, activation.Softmax()), label)
    with pytest.raises(ModelError, match="blank is 4, but must be from 0 to 3"):
        layer.warp_ctc(x, label, blank=4)
    with pytest.raises(ModelError, match="input must be a sequence"):
        layer.ctc(layer.last_seq(x), label)


def traced_edits(truth, found):
    table = np.add.outer(range(len(truth) + 1), range(len(found) + 1))
    for (i, a), (j, b) in itertools.product(enumerate(truth), enumerate(found)):
        table[i + 1, j + 1] = min(table[i, j] + (a != b), table[i, j + 1] + 1, table[i + 1, j] + 1)
    i, j, edits = len(truth), len(found), collections.Counter()
    while i or j:
        if i and j and table[i, j] - table[i - 1, j - 1] in (0, 1):
            edits["substitution"] += table[i, j] - table[i - 1, j - 1]
            i, j = i - 1, j - 1
        elif i and table[i, j] == table[i - 1, j] + 1:
            edits["deletion"] += 1
            i -= 1
        else:
            edits["insertion"] += 1
            j -= 1
    return edits


def test_the_evaluator_splits_the_edit_distance():
    random, case = np.random.default_rng(0), Case()
    frames = [random_frames(random, n, 4) for n in [0, *random.integers(12, size=99)]]
    labels = [random.integers(3, size=n).tolist() for n in [0, *random.integers(8, size=99)]]
    x = case.given(data_type.dense_vector_sequence(4), frames)
    label = case.given(data_type.integer_value_sequence(3), labels)
    watch = paddle.evaluator.ctc_error(x, label, name="e")
    cost = layer.sum_cost(layer.fc(x, 1))
    trainer = paddle.trainer.SGD(cost, case.parameters(cost), paddle.optimizer.Adam(), watch)
    metrics = trainer.test(paddle.batch(lambda: case.samples, 7)).metrics

    wanted = collections.Counter()
    for truth, found in zip(labels, ctc.greedy(frames), strict=True):
        wanted["e.sequence_error"] += (truth != found) / 100
        for kind, count in traced_edits(truth, found).items():
            for key in (f"e.{kind}_error", "e.error"):
                wanted[key] += count / max(len(truth), len(found)) / 100
    assert metrics == pytest.approx(dict(wanted))


def test_greedy():
    paths = [[0, 0, 2, 0, 1, 1], [], [1], [2, 2]]
    frames = Ragged.from_lists([np.eye(3)[path] for path in paths])
    assert ctc.greedy(frames) == [[0, 0, 1], [], [1], []]
    assert ctc.greedy(frames, blank=0) == [[2, 1], [], [1], [2]]
    assert ctc.greedy([]) == ctc.beam_search([]) == []
    assert ctc.greedy([[], []]) == ctc.beam_search([[], []]) == [[], []]


@pytest.mark.parametrize("blank", [0, 1, 2])
def test_a_wide_beam_finds_every_sequence_with_its_probability(blank):
    random = np.random.default_rng(blank)
    samples = [random_frames(random, n, 3) for n in (5, 0, 1, 6, 3)]
    results = ctc.n_best(Ragged.from_lists(samples), 200, 200, blank)
    for frames, found in zip(samples, results, strict=True):
        wanted = {labels: math.log(p) for labels, p in transcripts(frames, blank).items()}
        assert {tuple(h.labels): h.score for h in found} == pytest.approx(wanted)
        assert [h.score for h in found] == sorted((h.score for h in found), reverse=True)
    assert ctc.beam_search(samples, 200, blank) == [found[0].labels for found in results]


def plain_search(frames, beam_size, added):
    """Prefix search that scores every extension; the blank is last."""
    beam = {(): (1.0, 0.0)}
    for row in frames.astype(float):
        grown = collections.defaultdict(lambda: np.zeros(2))
        for prefix, (in_blank, in_label) in beam.items():
            repeats = in_label * row[prefix[-1]] if prefix else 0
            grown[prefix] += ((in_blank + in_label) * row[-1], repeats)
            for c, p in enumerate(row[:-1]):
                grown[(*prefix, c)][1] += p * (in_blank + in_label * (prefix[-1:] != (c,)))
        scores = {k: math.log(v.sum()) + added(k) for k, v in grown.items() if v.any()}
        beam = {k: grown[k] for k in sorted(scores, key=scores.get)[-beam_size:]}
    return {prefix: scores[prefix] for prefix in beam}


@pytest.mark.parametrize("bonus", [-0.5, 0.0, 1.5])
@pytest.mark.parametrize("weight", [0.0, 0.7])
@pytest.mark.parametrize("beam_size", [1, 3, 10])
def test_a_narrow_beam_skips_only_what_could_not_enter_it(beam_size, weight, bonus):
    random = np.random.default_rng(beam_size)
    frames, bigrams = (
        random_frames(random, 25, 5),
        np.log(random_frames(random, 5, 4).astype(float)),
    )

    def model(before, label):
        return bigrams[before[-1] if before else 4, label]

    def added(labels):
        return sum(weight * model(labels[:i], c) + bonus for i, c in enumerate(labels))

    options = {"language_model": model, "lm_weight": weight} if weight else {}
    [found] = ctc.n_best([frames], beam_size, beam_size, token_bonus=bonus, **options)
    wanted = plain_search(frames, beam_size, added)
    assert {tuple(h.labels): h.score for h in found} == pytest.approx(wanted)


class Lexicon:
    """Allows only the words 01 and 1, which label 2 separates."""

    def start(self):
        return ()

    def extend(self, word, label):
        return ((), self.finish(word)[0]) if label == 2 else ((*word, label), None)

    def finish(self, word):
        return {(0, 1): -1.0, (1,): -2.0}.get(word, -math.inf), 1


def test_a_model_of_words():
    frames = random_frames(np.random.default_rng(3), 5, 4)
    [found] = ctc.n_best([frames], 400, 400, language_model=Lexicon(), lm_weight=2, token_bonus=3)
    wanted = {}
    for labels, p in transcripts(frames, 3).items():
        words = "".join(map(str, labels)).split("2")
        if set(words) <= {"01", "1"}:
            wanted[labels] = math.log(p) + sum(3 - (2 if word == "01" else 4) for word in words)
    assert {tuple(h.labels): h.score for h in found} == pytest.approx(wanted)
    assert ctc.beam_search([np.eye(4)[[0]]], language_model=Lexicon()) == [[]]


ARPA = """\\data\\
ngram 1=5
ngram 2=2

\\1-grams:
-3\t<unk>\t0
-99\t<s>\t-0.3
-0.8\t</s>\t0
-0.6\ta\t-0.2
-0.9\tab\t-0.1

\\2-grams:
-0.2\t<s> ab
-0.3\tab a

\\end\\
"""


@pytest.mark.kenlm
@pytest.mark.parametrize("separator", [" ", None])
def test_an_n_gram_model_gives_the_scores_of_kenlm(tmp_path, separator):
    kenlm = pytest.importorskip("kenlm")
    path = tmp_path / "words.arpa"
    path.write_text(ARPA)
    alphabet, reference = "ab " if separator else "abc", kenlm.Model(str(path))
    frames = random_frames(np.random.default_rng(4), 4, 4)
    model = ctc.NGram(path, alphabet, separator)
    [found] = ctc.n_best([frames], 200, 200, language_model=model, lm_weight=0.5, token_bonus=0.3)
    wanted = {}
    for labels, p in transcripts(frames, 3).items():
        text = ("" if separator else " ").join(alphabet[c] for c in labels)
        added = 0.5 * math.log(10) * reference.score(text) + 0.3 * len(text.split())
        wanted[labels] = math.log(p) + added
    assert {tuple(h.labels): h.score for h in found} == pytest.approx(wanted, abs=1e-5)


def test_an_n_gram_model_names_what_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "kenlm", None)
    with pytest.raises(ImportError, match=r"sampan\[ngrams\].*Python 3\.12 or earlier"):
        ctc.NGram("words.arpa", "ab ")
    with pytest.raises(ValueError, match="separator=None"):
        ctc.NGram("words.arpa", "ab")


HALVES = [np.full((2, 2), 0.5)]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ([[*HALVES, np.log(HALVES[0])]], DataError, "frame 0 of sample 1 is not probabilities"),
        ([[[[0.5, 0.5], [math.nan, 1]]]], DataError, "frame 1 of sample 0"),
        ([[[0.5, 0.5]]], DataError, r"shape \(2,\)"),
        ([[[[0.5, 0.5], [1.0]]]], DataError, "differ in length"),
        ([Ragged.from_lists([[[1], [2, 3]]])], DataError, "2 levels"),
        ([HALVES[0]], TypeError, "needs a Ragged"),
        ([HALVES, 0], ValueError, "beam_size is 0"),
        ([HALVES, 2, 2], ValueError, "blank is 2, but must be from 0 to 1"),
    ],
)
def test_bad_arguments_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        ctc.beam_search(*arguments)


def test_a_faulty_language_model_is_reported():
    with pytest.raises(ValueError, match="returned nan"):
        ctc.beam_search(HALVES, language_model=lambda before, label: math.nan)
    with pytest.raises(ZeroDivisionError):
        ctc.beam_search(HALVES, language_model=lambda before, label: 1 / label)
    with pytest.raises(TypeError, match="language_model is 'words"):
        ctc.beam_search(HALVES, language_model="words.arpa")


def test_other_threads_run_during_a_search_and_can_interrupt_it():
    def stop(*details):
        raise InterruptedError

    def search_until_stopped():
        timer.start()
        ctc.beam_search(frames, 1000)

    frames = np.full((8, 5000, 4), 0.25, np.float32)
    timer = threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGUSR1])
    handler = signal.signal(signal.SIGUSR1, stop)
    try:
        with pytest.raises(InterruptedError):
            search_until_stopped()
    finally:
        timer.cancel()
        timer.join()
        signal.signal(signal.SIGUSR1, handler)
