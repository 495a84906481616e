"""Beam search against exhaustive search, and against its rules written out in NumPy."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import pytest

import sampan as paddle
from engine_case import Case, Stepper, loss_of
from sampan import activation, attr, data_type, layer, networks
from sampan.layer import GeneratedInput, StaticInput, beam_search, memory

TOKENS, WIDTH, BOS, EOS = 4, 3, 0, 1
SOURCES = [3, 0, 1, 5]


class Hypothesis(NamedTuple):
    tokens: list
    score: float
    states: list


class Decoder:
    """A recurrent decoder with attention, both as layers and in NumPy."""

    def __init__(self, seed, beam_size, max_length, eos=EOS, **options):
        self.case = Case(seed)
        paddle.init(seed=seed + 1)
        source, boot = self.case.data(WIDTH, SOURCES), self.case.data(WIDTH, [None] * len(SOURCES))

        def weights(*names):
            return [attr.Param(name, initial_std=1.0) for name in names]

        def step(source, token):
            before = memory("h", WIDTH, boot_layer=boot)
            seen = networks.dot_product_attention(source, source, before, *weights("scale"))
            own = weights("token", "before", "seen")
            h = layer.fc([token, before, seen], WIDTH, None, "h", own, False)
            p = layer.fc(h, TOKENS, activation.Softmax(), None, weights("out"), False)
            return p, h, layer.scaling(source, layer.expand(layer.dot_prod(h, h), source))

        inputs = [StaticInput(source), GeneratedInput(TOKENS, "table", WIDTH)]
        self.layers = beam_search(step, inputs, BOS, eos, beam_size, max_length, **options)
        self.parameters = self.case.parameters(self.layers)
        self.eos, self.max_length = eos, max_length

    def extensions(self, sample, hypothesis):
        source, boot = self.case.samples[sample]
        source = np.reshape(source, (-1, WIDTH))
        w = self.parameters
        before = hypothesis.states[-1] if hypothesis.states else boot
        seen = softmax(source @ before * w["scale"].item()) @ source
        token = w["table"][hypothesis.tokens[-1] if hypothesis.tokens else BOS]
        h = np.tanh(token @ w["token"] + before @ w["before"] + seen @ w["seen"])
        return [
            Hypothesis(
                [*hypothesis.tokens, i], hypothesis.score + np.log(p), [*hypothesis.states, h]
            )
            for i, p in enumerate(softmax(h @ w["out"]))
        ]

    def has_ended(self, hypothesis):
        return hypothesis.tokens[-1] == self.eos or len(hypothesis.tokens) == self.max_length

    def everything(self, sample, start):
        for extension in self.extensions(sample, start):
            yield from (
                [extension] if self.has_ended(extension) else self.everything(sample, extension)
            )

    def search(self, sample, beam_size):
        live, done, lowest = [EMPTY], [], 0.0
        while True:
            found = [x for parent in live for x in best(self.extensions(sample, parent), beam_size)]
            done += filter(self.has_ended, found)
            live = best(itertools.filterfalse(self.has_ended, found), beam_size)
            if not live:
                return done
            done = [x for x in done if x.score >= live[-1].score]
            lowest = min([lowest, *(x.score for x in done)])
            if len(done) >= beam_size and lowest >= live[0].score:
                return done

    def assert_finds(self, expected, penalty=0.0, passes_off=""):
        """`expected` has a list of hypotheses for each sample."""
        ids, states, sequences = self.case.infer(self.layers, self.parameters, passes_off)
        results = list(itertools.chain(*expected))
        tokens, (first_results, starts) = ids["id"]
        assert np.diff(first_results).tolist() == list(map(len, expected))
        assert [x.tolist() for x in np.split(tokens, starts[1:-1])] == [x.tokens for x in results]
        scores = [x.score / len(x.tokens) ** penalty for x in results]
        np.testing.assert_allclose(ids["prob"].values.ravel(), scores, atol=1e-4)
        totals = np.add.reduceat(ids["value"].values.ravel(), starts[:-1])
        np.testing.assert_allclose(totals, [x.score for x in results], atol=1e-4)

        assert states["value"].offsets[-1].tolist() == starts.tolist()
        rows = [h for x in results for h in x.states]
        np.testing.assert_allclose(states["value"].values, rows, atol=1e-4)
        parts = [
            np.reshape(source, (-1, WIDTH)) * (h @ h)
            for (source, _), found in zip(self.case.samples, expected, strict=True)
            for x in found
            for h in x.states
        ]
        assert np.diff(sequences["value"].offsets[-1]).tolist() == list(map(len, parts))
        np.testing.assert_allclose(sequences["value"].values, np.concatenate(parts), atol=1e-4)


EMPTY = Hypothesis([], 0.0, [])
SAMPLES = range(len(SOURCES))


def softmax(x):
    return np.exp(x) / np.exp(x).sum()


def best(hypotheses, count, penalty=0.0):
    return sorted(hypotheses, key=lambda x: -x.score / len(x.tokens) ** penalty)[:count]


@pytest.mark.parametrize("passes_off", ["", "all"])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("beam_size", "results"), [(1, 1), (2, 2), (3, 1), (3, 3), (6, 4)])
def test_the_rules_of_the_search(beam_size, results, seed, passes_off):
    decoder = Decoder(seed, beam_size, 7, num_results_per_sample=results)
    expected = [best(decoder.search(sample, beam_size), results) for sample in SAMPLES]
    decoder.assert_finds(expected, passes_off=passes_off)


@pytest.mark.parametrize("seed", range(3))
def test_a_beam_that_holds_everything_is_exhaustive(seed):
    # Without an end mark, since the rules drop a finished result that trails all the live ones.
    decoder = Decoder(seed, TOKENS**3, 4, eos=TOKENS, num_results_per_sample=5)
    decoder.assert_finds([best(decoder.everything(sample, EMPTY), 5) for sample in SAMPLES])


@pytest.mark.parametrize("penalty", [1e-9, 0.6, 2.0, -0.5])
def test_a_length_penalty_ranks_by_score_over_a_power_of_the_length(penalty):
    decoder = Decoder(0, TOKENS**3, 4, num_results_per_sample=5, length_penalty=penalty)
    expected = [best(decoder.everything(sample, EMPTY), 5, penalty) for sample in SAMPLES]
    decoder.assert_finds(expected, penalty)


def scripted_search(table, beam_size, **options):
    """Search where row i of the table holds the probabilities that follow token i."""
    unused = layer.data("unused", data_type.dense_vector(1))
    inputs = [StaticInput(unused), GeneratedInput(len(table), "table", len(table))]
    ids = beam_search(
        lambda _, token: layer.addto(token), inputs, BOS, EOS, beam_size, 5, **options
    )
    parameters = paddle.parameters.create(ids)
    parameters["table"] = np.array(table)
    return ids, parameters


def scripted(table, beam_size, **options):
    search = scripted_search(table, beam_size, **options)
    return paddle.infer(*search, [([0.0],)] * 2, field=["prob", "id"])


@pytest.mark.parametrize("beam_size", [1, 5])
def test_a_single_result_has_its_score_at_every_beam_size(beam_size):
    table = [[0.1, 0.2, 0.7], [0.4, 0.3, 0.3], [0.1, 0.6, 0.3]]
    scores, ids = scripted(table, beam_size, num_results_per_sample=1)
    np.testing.assert_allclose(scores, [[math.log(0.42)]] * 2, rtol=1e-6)
    assert ids.tolist() == [2, 1, 2, 1]
    with paddle.scope():
        model = paddle.Model(*scripted_search(table, beam_size, num_results_per_sample=1))
    assert model.generate([([0.0],)]) == [[([2, 1], pytest.approx(-0.867501))]]


def test_impossible_tokens_leave_spare_results():
    scores, ids = scripted([[0, 0, 1], [0, 1, 0], [0, 1, 0]], 3)
    assert scores.tolist() == [[0, -math.inf, -math.inf]] * 2
    assert ids.tolist() == [2, 2, 1, -1] * 2


def test_a_search_in_which_nothing_is_possible_has_no_results():
    scores, ids = scripted(np.zeros((3, 3)), 2)
    assert scores.tolist() == [[-math.inf] * 2] * 2
    assert ids.size == 0


@pytest.mark.parametrize(
    ("number", "error"), [(math.nan, paddle.NumericError), (-1.0, paddle.ModelError)]
)
def test_a_step_must_give_probabilities(number, error):
    with pytest.raises(error, match=r"sample 0: .* must return probabilities"):
        scripted([[0.5, 0.2, number]] * 3, 3)


def test_a_cost_inside_a_search_gives_no_gradient():
    case = Case()
    x = case.values(2)

    def step(x, token):
        p = layer.fc([x, token], TOKENS, activation.Softmax(), "p")
        return p, layer.sum_cost(layer.fc(p, 1))

    generated = beam_search(
        step, [StaticInput(x), GeneratedInput(TOKENS, "table", 2)], BOS, EOS, 2, 3
    )
    cost = loss_of(x)
    parameters = case.parameters([cost, *generated])
    alone, beside = (Stepper(case, cost, parameters, extra).step() for extra in ([], generated))
    for name, gradient in alone.gradients.items():
        np.testing.assert_array_equal(beside.gradients[name], gradient)
