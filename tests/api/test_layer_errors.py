import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from sampan import (
    ModelError,
    activation,
    attr,
    data_type,
    evaluator,
    layer,
    networks,
    pooling,
)
from sampan.topology import Topology


@pytest.fixture
def d():
    types = {
        "flat": data_type.dense_vector(3),
        "wide": data_type.dense_vector(5),
        "seq": data_type.dense_vector_sequence(6),
        "nested": data_type.dense_vector_sub_sequence(6),
        "label": data_type.integer_value(2),
        "tags": data_type.integer_value_sequence(6),
    }
    return SimpleNamespace(**{name: layer.data(name, kind) for name, kind in types.items()})


def generate(d, step=lambda context, word: layer.fc(word, 4), **options):
    inputs = [layer.StaticInput(d.flat), layer.GeneratedInput(4, "table", 2)]
    return layer.beam_search(
        step, **{"input": inputs, "bos_id": 0, "eos_id": 1, "beam_size": 2, **options}
    )


def remember(d, **options):
    def step(x):
        return layer.fc([x, layer.memory(**{"name": "h", "size": 3, **options})], 3, name="h")

    return layer.recurrent_group(step, d.seq, name="g")


def leak(d):
    remember(d)
    return layer.fc(layer.get_layer("h@g"), 2)


def nest(x, depth):
    return (
        layer.recurrent_group(lambda row: nest(layer.seq_reshape(row, 6), depth - 1), x)
        if depth
        else x
    )


def add_too_late(d):
    total = layer.mixed(input=layer.identity_projection(d.flat))
    total += layer.identity_projection(d.flat)


def empty_block(d):
    with layer.mixed(3):
        pass


SHARED = attr.Param("shared")
DROP = attr.Extra(drop_rate=0.5)

MISTAKES = [
    (lambda d: layer.data("a@b", data_type.dense_vector(1)), "'a@b' has an '@'"),
    (lambda d: layer.data("x", 784), "type is 784.*dense_vector"),
    (
        lambda d: layer.data("x", data_type.dense_vector(10), height=2, width=3),
        "10.*height 2, width 3",
    ),
    (lambda d: data_type.dense_vector(0), "dim is 0.*at least 1"),
    (lambda d: layer.fc(d.flat, 2.5), "size is 2.5.*whole"),
    (lambda d: layer.fc(d.flat, float("nan")), "size is nan"),
    (lambda d: layer.fc(d.flat, "2"), "size is '2'"),
    (lambda d: layer.fc(d.flat, 2**52), r"shape \(3, 4503599627370496\)"),
    (lambda d: layer.fc([], 2), "input is an empty list"),
    (lambda d: layer.fc(None, 2), "input is None.*a layer"),
    (lambda d: layer.fc(d.tags, 2), "'tags'.*holds ids.*embedding"),
    (lambda d: layer.fc(d.flat, 2, act=activation.Relu), r"write Relu\(\)"),
    (lambda d: layer.fc(d.flat, 2, act=activation.Base("mish", False)), "'mish'.*'relu'"),
    (lambda d: layer.fc(d.flat, 2, act=activation.SequenceSoftmax()), "needs size 1.* is 2"),
    (lambda d: layer.fc(d.flat, 2, act=activation.Softmax(), layer_attr=DROP), "dropout.*Softmax"),
    (lambda d: layer.fc(d.flat, 2, bias_attr="no"), "bias_attr is 'no'"),
    (lambda d: layer.fc(d.flat, 2, param_attr=DROP), "param_attr.*attr.Param"),
    (lambda d: layer.fc([d.flat, d.wide], 2, param_attr=SHARED), "all use parameter 'shared'"),
    (lambda d: layer.fc([d.flat, d.wide], 2, param_attr=[SHARED]), "1 entries for 2 inputs"),
    (lambda d: layer.fc(layer.identity_projection(d.flat), 2), "wrap.*layer.mixed"),
    (lambda d: layer.fc(layer.mixed(3), 2), "not finished"),
    (lambda d: layer.embedding(d.flat, 2), "must hold ids.*'flat'.*integer_value"),
    (lambda d: layer.addto([d.flat, d.wide]), "'flat' .size 3.*'wide' .size 5.*concat"),
    (lambda d: layer.mixed(4, layer.identity_projection(d.flat)), "size 4.*'flat'.*size 3"),
    (lambda d: layer.mixed(input=layer.full_matrix_projection(d.flat)), "size is unknown"),
    (lambda d: layer.mixed(3, d.flat), "a projection or an operator"),
    (lambda d: layer.mixed(3, layer.identity_projection(d.wide, 3)), "3 columns from offset 3"),
    (add_too_late, "too late to add a term"),
    (empty_block, "no terms"),
    (lambda d: layer.concat([d.flat, layer.identity_projection(d.flat)]), "all layers or all"),
    (lambda d: layer.concat([d.flat, d.wide], bias_attr=True), "only a concat of projections"),
    (lambda d: layer.dropout(d.flat, 1.5), "dropout_rate is 1.5.*0 to 1"),
    (lambda d: layer.scaling(d.wide, d.flat), "weight must have size 1.*'flat'"),
    (lambda d: layer.linear_comb(d.flat, d.wide), "'flat'.*'wide'"),
    (lambda d: layer.conv_shift(d.flat, d.seq), "odd size"),
    (lambda d: layer.clip(d.flat, 1, 1), "min is 1.*below max"),
    (lambda d: layer.multiplex([d.label, d.flat]), "at least 2"),
    (lambda d: layer.batch_norm(d.wide, num_channels=2), "'wide'.*2 channels"),
    (lambda d: layer.layer_norm(d.wide, epsilon=0), "above 0"),
    (lambda d: layer.prelu(d.wide, channel_shared=False), "give num_channels"),
    (lambda d: layer.pooling(layer.last_seq(d.seq)), "must be a sequence.*last_seq.*level 0"),
    (lambda d: layer.pooling(d.seq, agg_level="seq"), "nested.*'seq'.*level 1"),
    (lambda d: layer.pooling(d.seq, pooling.Max), r"write Max\(\)"),
    (lambda d: layer.last_seq(d.nested, stride=2), "stride needs a plain sequence"),
    (lambda d: layer.seq_slice(d.seq, None, None), "both None"),
    (lambda d: layer.lstmemory(d.seq), "4 times.*'seq' .size 6.*layer.fc"),
    (lambda d: layer.grumemory(d.seq, size=3), "size 3 needs an input of size 9"),
    (lambda d: layer.grumemory(d.seq, act=activation.Softmax()), "Tanh, Sigmoid, Relu"),
    (lambda d: layer.gru_step_naive(layer.fc(d.flat, 9), d.flat, bias_attr=SHARED), "has a name"),
    (lambda d: layer.get_output(d.flat, "state"), "'state'.*'default'"),
    (lambda d: layer.classification_cost(layer.fc(d.flat, 2), d.label), "Tanh.*Softmax"),
    (lambda d: layer.square_error_cost(d.flat, d.wide), "'flat' .size 3.*'wide' .size 5"),
    (lambda d: layer.square_error_cost(d.flat, d.label), "'label'.*dense_vector"),
    (lambda d: layer.hsigmoid(d.flat, d.label), "num_classes.* is 2.*at least 3"),
    (lambda d: layer.nce(d.flat, d.label, neg_distribution=[1, 2]), "sums to 3"),
    (lambda d: layer.nce(d.flat, d.label, neg_distribution=[np.nan, 1]), "sums to nan"),
    (lambda d: layer.crf(layer.fc(d.seq, 4), d.tags), "size 4.*size 6.*each tag"),
    (lambda d: layer.crf_decoding(d.seq, 6, allowed=np.eye(5)), r"\(5, 5\).*6 by 6"),
    (lambda d: layer.crf_decoding(d.seq, 6, allowed=np.eye(6) / 2), "booleans"),
    (lambda d: layer.memory("h", 3), "only in the step"),
    (lambda d: remember(d, name="other"), "remembers 'other'.*0 layers"),
    (lambda d: remember(d, name=None), "set_input"),
    (lambda d: remember(d, size=4), "size 4.*size 3.*size=3"),
    (lambda d: remember(d, boot_layer=d.wide), "boot_layer must have size 3.*'wide'"),
    (lambda d: remember(d, boot_layer=d.flat, boot_with_const_id=0), "only one of"),
    (leak, "belongs to the step of group 'g'"),
    (lambda d: nest(d.seq, 9), "only 8 deep"),
    (
        lambda d: layer.recurrent_group(lambda x: layer.fc([x, d.flat], 2), d.seq),
        "'flat'.*StaticInput",
    ),
    (lambda d: layer.recurrent_group(lambda x: None, d.seq), "the step returned is None"),
    (lambda d: layer.recurrent_group(layer.last_seq, d.seq), "a step sees one element"),
    (lambda d: layer.recurrent_group(layer.addto, d.flat), "must be a sequence"),
    (
        lambda d: layer.recurrent_group(layer.addto, layer.StaticInput(d.seq)),
        "all its inputs are static",
    ),
    (lambda d: layer.StaticInput(d.nested), "cannot be static"),
    (lambda d: generate(d, num_results_per_sample=3), "is 3.*from 1 to 2"),
    (lambda d: generate(d, bos_id=4), "bos_id is 4.*0 to 3"),
    (lambda d: generate(d, input=[d.flat, layer.GeneratedInput(4, "t", 2)]), "StaticInput"),
    (lambda d: generate(d, input=layer.StaticInput(d.flat)), "exactly one GeneratedInput"),
    (
        lambda d: generate(d, lambda w: layer.fc(w, 4), input=layer.GeneratedInput(4, "t", 2)),
        "samples",
    ),
    (lambda d: generate(d, lambda c, w: layer.fc(w, 5)), "each token.*size 4.*size 5"),
    (lambda d: networks.simple_attention(d.seq, d.seq, d.flat), "'seq' .size 6.*'flat' .size 3"),
    (lambda d: evaluator.chunk(d.tags, d.tags, "BIO", 2), "'BIO'.*'IOB'"),
    (lambda d: evaluator.pnpair(d.flat, d.label), "query_id"),
    (lambda d: attr.Param(initial_min=0), "both initial_min and initial_max"),
    (lambda d: attr.Param(initial_std=1, initial_min=0, initial_max=1), "normal.*uniform"),
    (lambda d: attr.Param(initial_mean=0, initial_max=1), "only one pair"),
    (lambda d: layer.img_conv(d.flat, 1, 1, layer_type="exconvt"), "pass trans=True"),
    (lambda d: layer.img_conv(d.flat, 1, 1, trans=True, layer_type="exconv"), "pass trans=False"),
    (lambda d: layer.img_conv(d.flat, 1, 1, layer_type="deconv"), "'deconv'.*'exconvt'"),
    (lambda d: layer.img_conv3d(d.flat, 1, 1, layer_type="deconv3d"), "pass trans=True"),
    (lambda d: attr.Extra(drop_rate=-0.1), "drop_rate is -0.1"),
    (lambda d: attr.Hook("quantise"), "'pruning'"),
    (lambda d: Topology([layer.fc(d.flat, n, name="h") for n in (1, 2)]), "two layers.*'h'"),
    (
        lambda d: Topology([layer.fc(d.flat, n, param_attr=SHARED) for n in (1, 2)]),
        r"'shared'.*\(3, 1\).*\(3, 2\)",
    ),
    (lambda d: Topology("cost"), "'cost'.*a layer"),
    (lambda d: Topology([]), "needs an output"),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES, ids=[text for _, text in MISTAKES])
def test_a_mistake_is_explained_with_its_line(d, mistake, message):
    with pytest.raises(ModelError, match=message) as caught:
        mistake(d)
    assert re.search(r"test_layer_errors\.py:\d+", str(caught.value))


def test_the_line_is_the_users_even_inside_a_network(d):
    line = sys._getframe().f_lineno + 2
    with pytest.raises(ModelError, match=rf"\(test_layer_errors\.py:{line}\)"):
        networks.bidirectional_lstm(d.flat, 2)


@pytest.mark.parametrize(
    ("mistake", "builtin"),
    [
        (lambda d: d.flat + d.wide, TypeError),
        (lambda d: d.flat * None, TypeError),
        (lambda d: d.flat - "1", TypeError),
        (lambda d: layer.pooling(d.seq, layer_attr=DROP), NotImplementedError),
    ],
)
def test_errors_are_also_the_classic_built_in_ones(d, mistake, builtin):
    with pytest.raises(builtin) as caught:
        mistake(d)
    assert isinstance(caught.value, ModelError)


def test_a_bias_that_old_archives_lack_must_be_asked_for_by_its_attribute(d):
    with pytest.warns(UserWarning, match="attr.Param"):
        layer.expand(d.flat, d.seq, bias_attr=True)
