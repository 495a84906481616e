"""Steps that users write."""

import pytest

from embedding_networks import NETWORKS, words_of
from engine_case import FILLED, NESTED, ROWS, SEQUENCES
from sampan import activation, attr, layer, networks, pooling
from sampan.layer import StaticInput, memory, recurrent_group

SOURCES = [0, 2, 1, 5, 3]
both_ways = pytest.mark.parametrize("reverse", [False, True])


def cell(name, *inputs, size=3, layer_attr=None, **boot):
    return layer.fc([*inputs, memory(name, size, **boot)], size, name=name, layer_attr=layer_attr)


@both_ways
@pytest.mark.parametrize("boot", ["none", "layer", "bias"])
def test_boot(case, reverse, boot):
    how = {
        "none": {},
        "layer": {"boot_layer": case.values(3)},
        "bias": {"boot_bias": attr.Param(), "boot_bias_active_type": activation.Tanh()},
    }[boot]
    case.check(recurrent_group(lambda x: cell("h", x, **how), case.values(2, SEQUENCES), reverse))


def test_memory_of_ids(case):
    def step(x):
        before = layer.embedding(memory("id", 4, boot_with_const_id=2), 3)
        h = cell("h", x, before, size=4)
        layer.max_id(h, name="id")
        return h

    case.check(recurrent_group(step, case.values(2, SEQUENCES)))


@both_ways
def test_memories_of_an_input_of_each_other_and_of_a_memory(case, reverse):
    def step(x):
        delayed, twice = memory(None, 2), memory(None, 2)
        delayed.set_input(x)
        twice.set_input(delayed)
        a = layer.fc([memory("b", 2), twice], 3, name="a")
        b = layer.fc([memory("a", 3), a], 2, name="b")
        return a, layer.concat([b, delayed])

    case.check(*recurrent_group(step, case.values(2, SEQUENCES), reverse))


def test_no_memory(case):
    case.check(recurrent_group(lambda x: layer.fc(x, 3), case.values(2, SEQUENCES)))


@both_ways
def test_every_kind_of_input(case, reverse):
    def step(x, ids, sparse, row, static_row, static_id, sequence):
        looked_up = [layer.embedding(each, 2) for each in (ids, static_id)]
        summary = layer.pooling(layer.fc(sequence, 2), pooling.Max())
        return cell("h", x, sparse, row, static_row, summary, *looked_up)

    steps = [case.values(2, SEQUENCES), case.ids(5, SEQUENCES), case.sparse(6, SEQUENCES)]
    static = map(StaticInput, [case.values(2), case.ids(4), case.values(2, SOURCES)])
    case.check(recurrent_group(step, [*steps, case.values(2), *static], reverse))


@both_ways
def test_dropout(case, reverse):
    def step(x, row):
        return cell("h", x, layer.dropout(row, 0.5), layer_attr=attr.Extra(drop_rate=0.3))

    inputs = [case.values(2, SEQUENCES), StaticInput(case.values(4))]
    case.check(recurrent_group(step, inputs, reverse))


@both_ways
def test_weighted_cost_inside(case, reverse):
    def step(x, label, weight):
        p = layer.fc(cell("h", x), 4, activation.Softmax())
        return layer.classification_cost(p, label, weight)

    inputs = [case.values(2, SEQUENCES), case.ids(4, SEQUENCES), case.data(1, SEQUENCES)]
    case.check_cost(recurrent_group(step, inputs, reverse))


@both_ways
@pytest.mark.parametrize(
    ("group", "gates"), [(networks.lstmemory_group, 4), (networks.gru_group, 3)]
)
def test_stock_cells(case, reverse, group, gates):
    case.check(group(case.values(gates * 2, SEQUENCES), size=2, reverse=reverse))


ATTENTION = {
    "additive": networks.simple_attention,
    "softsign": lambda values, keys, query: networks.simple_attention(
        values, keys, query, weight_act=activation.SoftSign()
    ),
    "dot": lambda values, keys, query: networks.dot_product_attention(keys, values, query),
    "additive_heads": lambda values, keys, query: networks.multi_head_attention(
        query, keys, values, 2, 3, 2, "additive attention"
    ),
    "dot_heads": lambda values, keys, query: networks.multi_head_attention(
        query, keys, values, 2, 3, 2, "dot-product attention"
    ),
    "keys_are_values": lambda values, keys, query: networks.simple_attention(keys, keys, query),
}


@both_ways
@pytest.mark.parametrize("form", ATTENTION)
@pytest.mark.parametrize("sources", [SOURCES, FILLED], ids=["empty", "filled"])
def test_attention(case, reverse, form, sources):
    def step(x, values, keys):
        return layer.fc([x, ATTENTION[form](values, keys, memory("h", 3))], 3, name="h")

    static = [StaticInput(case.values(width, sources)) for width in (4, 3)]
    case.check(recurrent_group(step, [case.values(2, SEQUENCES), *static], reverse))


@pytest.mark.parametrize("form", ATTENTION)
def test_attention_outside_a_group(case, form):
    case.check(ATTENTION[form](case.values(4, SOURCES), case.values(3, SOURCES), case.values(3)))


@both_ways
def test_memory_of_a_sequence(case, reverse):
    boot = case.values(3, SOURCES)

    def step(x):
        before = memory("tape", 3, boot_layer=boot)
        return layer.fc([before, layer.expand(x, before)], 3, name="tape")

    case.check(recurrent_group(step, case.values(2, SEQUENCES), reverse))


@both_ways
def test_memory_of_a_sequence_that_grows(case, reverse):
    boot = case.values(2, SOURCES)

    def step(part):
        whole = layer.seq_concat(memory("all", 2, boot_layer=boot), part)
        return layer.pooling(layer.fc(whole, 2, name="all"), pooling.Avg())

    case.check(recurrent_group(step, case.values(2, NESTED), reverse))


@both_ways
@pytest.mark.parametrize("inner_reverse", [False, True])
def test_nested_groups(case, reverse, inner_reverse):
    def outer(part, row, static, source):
        state = memory("last", 3)

        def inner(x, row, static, source):
            seen = networks.dot_product_attention(source, source, memory("h", 3, boot_layer=state))
            return layer.fc([x, row, static, seen], 3, name="h")

        rows = recurrent_group(
            inner, [part, *map(StaticInput, (row, static, source))], inner_reverse
        )
        return rows, layer.last_seq(rows, name="last")

    static = [StaticInput(case.values(2, ROWS)), StaticInput(case.values(3, SOURCES))]
    inputs = [case.values(2, NESTED), case.values(2, SEQUENCES), *static]
    case.check(*recurrent_group(outer, inputs, reverse))


@both_ways
@pytest.mark.parametrize("reads_memory", [False, True])
def test_built_in_cell_inside(case, reverse, reads_memory):
    def step(part):
        before = memory("h", 3)
        x = layer.concat([part, layer.expand(before, part)]) if reads_memory else part
        return layer.fc([layer.last_seq(networks.simple_lstm(x, 2)), before], 3, name="h")

    case.check(recurrent_group(step, case.values(2, NESTED), reverse))


@both_ways
@pytest.mark.parametrize("end", [layer.first_seq, layer.last_seq])
def test_a_group_of_which_only_an_end_is_read(case, reverse, end):
    case.check(end(recurrent_group(lambda x: cell("h", x), case.values(2, SEQUENCES), reverse)))


def test_stacked_and_sibling_groups(case):
    x = case.values(2, SEQUENCES)
    forward = recurrent_group(lambda x: cell("f", x), x)
    backward = recurrent_group(lambda x: cell("b", x), x, reverse=True)
    summary = layer.last_seq(forward)
    top = recurrent_group(
        lambda f, b, whole: cell("t", f, b, layer.first_seq(whole), boot_layer=summary),
        [forward, backward, StaticInput(backward)],
    )
    case.check(top, forward)


@both_ways
def test_batch_norm_in_a_cell(case, reverse):
    def step(x):
        z = layer.fc([x, memory("h", 3)], 3, activation.Identity())
        return layer.batch_norm(z, activation.Tanh(), "h", epsilon=0.5)

    case.check(recurrent_group(step, case.values(2, SEQUENCES), reverse))


@pytest.mark.parametrize("network", NETWORKS)
def test_an_embedding_projected_once_for_each_id(case, network):
    case.check(network(words_of(case)))
