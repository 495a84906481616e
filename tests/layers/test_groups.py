"""Recurrent groups against built-in cells and against each other, and what may be in a step."""

import numpy as np
import pytest

import sampan as paddle
from engine_case import NESTED, SEQUENCES, Case, Stepper, assert_close, assert_same_results, loss_of
from sampan import DataError, activation, attr, data_type, evaluator, layer, networks, pooling
from sampan.layer import StaticInput, memory, recurrent_group

both_ways = pytest.mark.parametrize("reverse", [False, True])
on_and_off = pytest.mark.parametrize("passes_off", ["", "all"])
LONGER = [9, 0, 1, 14, 2, 14, 7]


def shared(*names):
    return [attr.Param(name) for name in names]


def assert_equivalent(case, first, second):
    """Both layers have the same rows and gradients, from parameters with the same names."""
    costs = [
        layer.sum_cost(layer.fc(x, 2, param_attr=attr.Param("top"), bias_attr=False))
        for x in (first, second)
    ]
    own, other = map(case.parameters, costs)
    for name in own:
        other[name] = own[name].reshape(other.get_shape(name))
    ours = Stepper(case, costs[0], own, [first]).step()
    theirs = Stepper(case, costs[1], other, [second]).step()
    assert len(ours.outputs[1]["value"].values) > 0
    assert_close(ours.outputs[1]["value"].values, theirs.outputs[1]["value"].values, 1e-5, "rows")
    for name, gradient in theirs.gradients.items():
        assert gradient.any()
        assert_close(ours.gradients[name], gradient, 1e-5, name)


def rnn(x, boot=None):
    before = memory("h", 4, boot_layer=boot)
    return layer.fc([x, before], 4, name="h", param_attr=shared("in", "back"), bias_attr=False)


@both_ways
def test_a_group_equals_the_built_in_rnn(reverse):
    case = Case()
    x = case.values(4, LONGER)
    weights, bias = shared("w", "b")

    def step(x):
        terms = [
            layer.identity_projection(x),
            layer.full_matrix_projection(memory("h", 4), 4, weights),
        ]
        return layer.mixed(4, terms, "h", activation.Tanh(), bias)

    built_in = layer.recurrent(x, bias_attr=bias, param_attr=weights, reverse=reverse)
    assert_equivalent(case, recurrent_group(step, x, reverse), built_in)


@both_ways
def test_a_group_equals_the_built_in_gru(reverse):
    case = Case()
    x = case.values(12, LONGER)
    weights, bias = shared("w", "b")
    group = networks.gru_group(
        x, size=4, reverse=reverse, gru_param_attr=weights, gru_bias_attr=bias
    )
    assert_equivalent(
        case, group, layer.grumemory(x, None, None, reverse, None, None, bias, weights)
    )


@both_ways
def test_a_cell_made_of_plain_layers_equals_the_built_in_lstm(reverse):
    case = Case()
    x = case.values(16, LONGER)
    weights = attr.Param("w")

    def times(a, b):
        return layer.dotmul_operator(a, b)

    def step(x):
        back = layer.full_matrix_projection(memory("h", 4), 16, weights)
        z = layer.mixed(16, [layer.identity_projection(x), back])
        acts = [activation.Tanh()] + [activation.Sigmoid()] * 3
        candidate, write, keep, show = (
            layer.mixed(4, layer.identity_projection(z, 4 * i, 4), act=act)
            for i, act in enumerate(acts)
        )
        c = layer.mixed(4, [times(write, candidate), times(keep, memory("c", 4))], "c")
        return layer.mixed(4, times(show, paddle.op.tanh(c)), "h")

    built_in = layer.lstmemory(x, reverse=reverse, param_attr=weights, bias_attr=False)
    assert_equivalent(case, recurrent_group(step, x, reverse), built_in)


def joined(lists):
    return [item for items in lists for item in items]


def nested_and_flat(case, samples, flatten):
    """The embeddings of nested ids, and of the sequences that `flatten` makes of them."""
    table = attr.Param("table")
    nested = case.given(data_type.integer_value_sub_sequence(10), samples)
    flat = case.given(data_type.integer_value_sequence(10), flatten(samples))
    return [layer.embedding(ids, 16, param_attr=table) for ids in (nested, flat)]


@both_ways
def test_a_nested_rnn_that_carries_its_state_equals_the_flat_one(reverse):
    case = Case()
    samples = [[[4, 5, 2], [0, 9], [8, 1, 4]], [], [[7]], [[1], [2, 3, 4, 5, 6], [0], [3, 3]]]
    nested, flat = nested_and_flat(case, samples, lambda xs: list(map(joined, xs)))

    def outer(part):
        state = memory("end", 4)
        rows = recurrent_group(lambda x: rnn(x, state), part, reverse)
        (layer.first_seq if reverse else layer.last_seq)(rows, name="end")
        return rows

    assert_equivalent(
        case,
        recurrent_group(outer, nested, reverse),
        recurrent_group(rnn, flat, reverse),
    )


def test_an_lstm_in_a_group_equals_that_lstm_on_each_sub_sequence():
    case = Case()
    # As many sub-sequences as samples, so that both columns fit one batch.
    samples = [[[4, 5, 2], [], [8, 1]], [], [[7]], []]
    nested, flat = nested_and_flat(case, samples, joined)

    def lstm(x):
        return layer.lstmemory(x, param_attr=attr.Param("w"), bias_attr=attr.Param("b"))

    assert_equivalent(case, recurrent_group(lstm, nested), lstm(flat))


def test_nested_inputs_may_differ_in_the_lengths_of_their_parts():
    case = Case()
    a, b = case.data(2, [[3, 1], [2]]), case.data(2, [[1, 0], [5]])
    outputs = recurrent_group(lambda a, b: [layer.addto(b), layer.addto(a)], [a, b])
    found = case.infer(outputs, case.parameters(outputs))
    assert [x["value"].offsets[1].tolist() for x in found] == [[0, 1, 1, 6], [0, 3, 4, 6]]


@on_and_off
def test_reversal_turns_the_order_of_sub_sequences_but_not_their_rows(passes_off):
    case = Case()
    x = case.given(data_type.dense_vector_sub_sequence(1), [[[[1], [2]], [[10]], [[100], [200]]]])

    def step(part):
        later = layer.expand(memory("total", 1), part)
        layer.pooling(layer.addto([part, later], name="rows"), pooling.Sum(), "total")
        return layer.addto([part, later])

    y = recurrent_group(step, x, reverse=True)
    (found,) = case.infer(y, case.parameters(y), passes_off)
    assert found["value"].values.ravel().tolist() == [311, 312, 310, 100, 200]


@on_and_off
def test_dropout_draws_a_mask_for_each_step_and_sample(passes_off):
    case = Case()
    ones = case.given(data_type.dense_vector(64), [np.ones(64)] * 2)
    y = recurrent_group(
        lambda x, row: layer.dropout(layer.resize(row, 64), 0.5),
        [case.data(1, [3, 3]), StaticInput(ones)],
    )
    cost = loss_of(y)
    masks = Stepper(case, cost, case.parameters(cost), [y], passes_off).step().outputs[1]["value"]
    assert len(np.unique(masks.values, axis=0)) == 6


@on_and_off
def test_error_clipping_sees_what_returns_through_a_memory(passes_off):
    case = Case()
    x = case.given(data_type.dense_vector_sequence(1), [[[1.0], [10.0], [100.0]]])

    def step(x):
        terms = [
            layer.scaling_projection(x, attr.Param("w")),
            layer.identity_projection(memory("h", 1)),
        ]
        return layer.mixed(1, terms, "h", layer_attr=attr.Extra(error_clipping_threshold=1.5))

    cost = layer.sum_cost(recurrent_group(step, x))
    gradient = Stepper(case, cost, case.parameters(cost), (), passes_off).step().gradients["w"]
    assert gradient.tolist() == [1.5 * 1 + 1.5 * 10 + 1 * 100]


@on_and_off
@pytest.mark.parametrize("copier", ["expand", "static"])
@pytest.mark.parametrize("act", [activation.Log, activation.Sqrt, activation.Reciprocal])
def test_nothing_is_computed_for_the_steps_that_an_empty_sequence_lacks(passes_off, copier, act):
    # Moved before the copies, the activation once met the empty sample's zeros, and gave NaN.
    case = Case()
    x = case.data(2, SEQUENCES, 0.5, 1)
    summary = layer.mixed(input=layer.scaling_projection(layer.pooling(x), attr.Param("w")))
    if copier == "expand":
        y = layer.addto(layer.expand(summary, x), act())
    else:
        y = recurrent_group(lambda x, row: layer.addto(row, act()), [x, StaticInput(summary)])
    cost = loss_of(y)
    parameters = case.parameters(cost)
    parameters["w"] = np.ones((1, 1))
    gradients = Stepper(case, cost, parameters, (), passes_off).step().gradients
    assert all(np.isfinite(gradient).all() for gradient in gradients.values())


@on_and_off
@both_ways
def test_batch_norm_takes_its_statistics_from_one_step(passes_off, reverse):
    paddle.init(threads=3)
    case = Case()
    x = case.data(2, LONGER)
    identity = activation.Identity()
    y = recurrent_group(lambda x: layer.batch_norm(x, identity, bias_attr=False), x, reverse)
    cost = loss_of(y)
    found = Stepper(case, cost, case.parameters(cost), [y], passes_off).step().outputs[1]["value"]
    rows = np.array([row for (sample,) in case.samples for row in sample])
    times = np.concatenate([np.arange(length)[:: -1 if reverse else 1] for length in LONGER])
    for time in range(max(LONGER)):
        step = rows[times == time]
        expected = (step - step.mean(axis=0)) / np.sqrt(step.var(axis=0) + 1e-5)
        assert_close(found.values[times == time], expected, 1e-4, f"step {time}")


def test_a_print_layer_inside_a_step_shows_every_step(caplog):
    case = Case()
    x = case.given(data_type.dense_vector_sequence(1), [[[1100.0], [2200.0]], [], [[4400.0]]])

    def step(x):
        total = layer.addto([x, memory("total", 1)], name="total")
        layer.printer(total)
        return total

    cost = layer.sum_cost(recurrent_group(step, x))
    first_event(case, cost, case.parameters(cost))
    assert [caplog.text.count(number) for number in ("1100", "3300", "4400")] == [1, 1, 1]


def first_event(case, cost, parameters, **options):
    events = []
    trainer = paddle.trainer.SGD(
        cost, parameters, paddle.optimizer.Momentum(learning_rate=0), **options
    )
    trainer.train(lambda: [case.samples], event_handler=events.append, feeding=case.feeding)
    return next(event for event in events if isinstance(event, paddle.event.EndIteration))


@both_ways
@pytest.mark.parametrize("shape", [SEQUENCES, NESTED], ids=["1", "2"])
def test_a_cost_and_evaluators_inside_a_step_equal_those_outside(reverse, shape):
    case = Case()
    x, label = case.values(4, shape), case.ids(3, shape)

    def judge(x, label):
        p = layer.fc(x, 3, activation.Softmax(), param_attr=attr.Param("w"), bias_attr=False)
        evaluator.sum(layer.fc(p, 1, param_attr=attr.Param("v"), bias_attr=False), name="sum")
        return layer.classification_cost(p, label)

    inside, outside = (
        recurrent_group(judge, [x, label], reverse),
        judge(x, label),
    )
    parameters = case.parameters([inside, outside])
    ours, theirs = (first_event(case, cost, parameters) for cost in (inside, outside))
    assert ours.cost == pytest.approx(theirs.cost)
    assert ours.metrics
    assert list(ours.metrics.values()) == pytest.approx(list(theirs.metrics.values()))
    ours, theirs = (Stepper(case, cost, parameters).step() for cost in (inside, outside))
    assert_same_results(ours, theirs, 1e-5)


def test_printers_inside_a_step_show_every_step(caplog):
    case = Case()
    x = case.given(data_type.dense_vector_sequence(1), [[[11.0], [22.0]], [], [[44.0]]])

    def step(x):
        total = layer.addto([x, memory("total", 1)], name="total")
        evaluator.value_printer(total)
        evaluator.gradient_printer(total)
        return layer.slope_intercept(total, slope=7.25)

    cost = layer.sum_cost(recurrent_group(step, x))
    first_event(case, cost, case.parameters(cost))
    for number in ("11", "33", "44", "14.5", "7.25"):
        assert number in caplog.text


def pair_in_group(a, b):
    return recurrent_group(lambda a, b: layer.fc([a, b, memory("h", 2)], 2, name="h"), [a, b])


def attention_over(keys, values):
    def step(x, keys, values):
        return layer.fc(networks.simple_attention(values, keys, memory("h", 2)), 2, name="h")

    return recurrent_group(step, [keys, StaticInput(keys), StaticInput(values)])


def scores_over(keys, other):
    def step(x, keys, other):
        return layer.pooling(layer.dot_prod(keys, layer.expand(x, other)))

    return recurrent_group(step, [keys, StaticInput(keys), StaticInput(other)])


@on_and_off
@pytest.mark.parametrize(
    "build",
    [
        lambda a, b: layer.fc([a, b], 2),
        lambda a, b: layer.concat([a, b]),
        layer.square_error_cost,
        lambda a, b: layer.cross_entropy_cost(
            layer.fc(layer.recurrent(a), 2, activation.Softmax()), layer.max_id(b)
        ),
        lambda a, b: layer.gru_step(layer.fc(a, 6), b),
        pair_in_group,
        attention_over,
        scores_over,
    ],
    ids=["fc", "concat", "cost", "tagger", "cell", "group", "attention", "scores"],
)
def test_lengths_are_compared_sample_by_sample(build, passes_off):
    case = Case()
    y = build(case.data(2, [1, 0, 3, 2]), case.data(2, [1, 0, 2, 3]))  # the totals agree
    with pytest.raises(paddle.DataError, match=r"sample [23] .* has [23] .* has [23]"):
        case.infer(y, case.parameters(y), passes_off)


@on_and_off
def test_the_lengths_of_sub_sequences_that_a_step_pairs_are_compared(passes_off):
    case = Case()
    a, b = case.data(2, [[2], [1, 3]]), case.data(2, [[2], [3, 1]])
    y = recurrent_group(pair_in_group, [a, b])
    with pytest.raises(paddle.DataError, match="sample 1 "):
        case.infer(y, case.parameters(y), passes_off)


def test_a_memory_that_is_read_as_a_sequence_asks_for_a_boot_layer():
    case = Case()

    def step(part):
        return layer.fc([part, layer.expand(layer.pooling(memory("h", 2)), part)], 2, name="h")

    y = recurrent_group(step, case.data(2, NESTED))
    with pytest.raises(paddle.ModelError, match="boot_layer"):
        case.infer(y, case.parameters(y))


def test_plain_values_among_the_inputs_reach_the_step():
    words = layer.data("words", data_type.integer_value_sequence(5))
    rows = layer.embedding(words, 3)
    seen = []

    def step(size, whole, act, row, *settings):
        seen.append(settings)
        return layer.fc([layer.last_seq(whole), row], size, act)

    head, tail = [5, StaticInput(rows), activation.Softmax()], ["text", None, [2, 3], True]
    trained = recurrent_group(step, [*head, rows, *tail], name="trained")
    token = layer.GeneratedInput(5, "table", 3)
    found = layer.beam_search(step, [*head, token, *tail], 0, 9, 1, 4, name="found")
    assert seen == [tuple(tail)] * 2
    parameters = paddle.parameters.create([trained, found])
    assert paddle.infer(trained, parameters, [([1, 2],)]).shape == (2, 5)
    assert len(paddle.infer(found, parameters, [([1, 2],)], field="id")) == 4
    with pytest.raises(paddle.ModelError, match="a list that holds one"):
        recurrent_group(step, [5, "words"])
    with pytest.raises(paddle.ModelError, match=r"layer\.mixed"):
        recurrent_group(step, [rows, layer.identity_projection(rows)])


@pytest.mark.parametrize(
    "pair",
    [
        lambda a, b: layer.addto([a, b]),
        lambda a, b: layer.concat([a, b]),
        layer.square_error_cost,
        lambda a, b: layer.recurrent_group(
            lambda x, y: layer.addto([x, y]), [layer.SubsequenceInput(a), layer.SubsequenceInput(b)]
        ),
    ],
)
def test_nested_inputs_are_paired_by_sub_sequence(pair):
    case = Case()
    output = pair(case.data(2, [[1], [2, 1]]), case.data(2, [[1], [1, 2]]))
    with pytest.raises(DataError, match="sample 1"):
        case.infer(output, case.parameters(output))
