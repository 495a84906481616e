"""Attention: a weighted sum over each sample's sequence, which gives one row."""

from sampan import activation, layer, pooling
from sampan._graph.builder import (
    Act,
    ParamAttr,
)
from sampan._graph.call import Call, choose_name
from sampan._graph.layer import Layer
from sampan._graph.names import atomic


def _attend(name: str, suffix: str, scores: Layer, values: Layer, param_attr: ParamAttr) -> Layer:
    softmax = activation.SequenceSoftmax()
    weights = layer.fc(scores, 1, softmax, f"{name}_softmax{suffix}", param_attr, bias_attr=False)
    weighted = layer.scaling(values, weights, f"{name}_scaling{suffix}")
    return layer.pooling(weighted, pooling.Sum(), f"{name}_pooling{suffix}")


def _tanh_of_sum(a: Layer, b: Layer, name: str, act: Act = None) -> Layer:
    terms = [layer.identity_projection(a), layer.identity_projection(b)]
    return layer.mixed(input=terms, name=name, act=act or activation.Tanh())


def _project(x: Layer, size: int, name: str, param_attr: ParamAttr = None) -> Layer:
    return layer.mixed(size, layer.full_matrix_projection(x, param_attr=param_attr), name)


def _read_sequences(call: Call, **sequences: Layer) -> list[Layer]:
    for argument, sequence in sequences.items():
        call.need_level(argument, call.read(argument, sequence))
    return list(call.inputs)


@atomic
def simple_attention(
    encoded_sequence: Layer,
    encoded_proj: Layer,
    decoder_state: Layer,
    transform_param_attr: ParamAttr = None,
    softmax_param_attr: ParamAttr = None,
    weight_act: Act = None,
    name: str | None = None,
) -> Layer:
    """Additive attention: the steps of `encoded_sequence`, weighted by the softmax of their scores.

    Step t scores weight_act(decoder_state @ w + encoded_proj[t]) @ v, with Tanh by default. With
    P the size of both `encoded_proj` and `decoder_state`, w is (P, P) and v is (P, 1). Inside a
    step, pass the two sequences in as `StaticInput`s.

    The result has the size of `encoded_sequence`, and one row for each sample.
    """
    name = choose_name("simple_attention", name, "simple_attention")
    call = Call(f"simple_attention '{name}'")
    values, keys = _read_sequences(
        call, encoded_sequence=encoded_sequence, encoded_proj=encoded_proj
    )
    call.need_equal_sizes([keys, call.read("decoder_state", decoder_state)])
    query = _project(decoder_state, keys.size, f"{name}_transform", transform_param_attr)
    expanded = layer.expand(query, values, f"{name}_expand")
    scores = _tanh_of_sum(expanded, keys, f"{name}_combine", weight_act)
    return _attend(name, "", scores, values, softmax_param_attr)


@atomic
def dot_product_attention(
    encoded_sequence: Layer,
    attended_sequence: Layer,
    transformed_state: Layer,
    softmax_param_attr: ParamAttr = None,
    name: str | None = None,
) -> Layer:
    """The steps of `attended_sequence`, weighted by the softmax of their scores.

    Step t scores dot(transformed_state, encoded_sequence[t]) times one trained number, which is
    random at first unless `softmax_param_attr` says otherwise.

    The result has the size of `attended_sequence`, and one row for each sample.
    """
    name = choose_name("dot_product_attention", name, "dot_product_attention")
    call = Call(f"dot_product_attention '{name}'")
    keys, values = _read_sequences(
        call, encoded_sequence=encoded_sequence, attended_sequence=attended_sequence
    )
    call.need_equal_sizes([keys, call.read("transformed_state", transformed_state)])
    expanded = layer.expand(transformed_state, keys, f"{name}_expand")
    scores = layer.dot_prod(expanded, keys, f"{name}_dot-product")
    return _attend(name, "", scores, values, softmax_param_attr)


@atomic
def multi_head_attention(
    query: Layer,
    key: Layer,
    value: Layer,
    key_proj_size: int,
    value_proj_size: int,
    head_num: int,
    attention_type: str,
    softmax_param_attr: ParamAttr = None,
    name: str | None = None,
) -> Layer:
    """`head_num` attentions side by side, of size `head_num` * `value_proj_size` in all.

    `query` has a row for each sample, and `key` and `value` are sequences of equal lengths. Each
    head has its own projections of the three. `attention_type` is 'dot-product attention', scaled
    by 1 / sqrt(key_proj_size), or 'additive attention'.
    """
    name = choose_name("multi_head_attention", name, "multi_head_attention")
    call = Call(f"multi_head_attention '{name}'")
    _read_sequences(call, key=key, value=value)
    key_size = call.whole("key_proj_size", key_proj_size)
    value_size = call.whole("value_proj_size", value_proj_size)
    count = call.whole("head_num", head_num)
    call.choice("attention_type", attention_type, ["dot-product attention", "additive attention"])
    queries = layer.expand(_project(query, key_size * count, f"{name}_query_proj"), key)
    keys = _project(key, key_size * count, f"{name}_key_proj")
    values = _project(value, value_size * count, f"{name}_value_proj")
    heads = []
    for head in range(count):
        own_query, own_key, own_value = (
            layer.mixed(size, layer.identity_projection(whole, offset=head * size))
            for whole, size in ((queries, key_size), (keys, key_size), (values, value_size))
        )
        if attention_type == "additive attention":
            scores = _tanh_of_sum(own_query, own_key, f"{name}_combine_{head}")
        else:
            product = layer.dot_prod(own_query, own_key, f"{name}_dot-product_{head}")
            scores = layer.slope_intercept(
                product, f"{name}_dot-product_scaling_{head}", slope=key_size**-0.5
            )
        heads.append(_attend(name, f"_{head}", scores, own_value, softmax_param_attr))
    return layer.concat(heads)
