import io
import json
import subprocess
import sys

import numpy as np
import pytest

from sampan import FormatError, activation, attr, data_type, evaluator, layer, networks
from sampan.topology import Topology


def dense(name, size=4, level=0):
    return layer.data(name, data_type.dense_vector(size, level))


def by_name(records):
    return {record["name"]: record for record in records}


def described(output, part, extra=None):
    return by_name(Topology(output, extra)._description()[part])


def classifier():
    label = layer.data("label", data_type.integer_value(3))
    scores = layer.fc(dense("x"), 3, activation.Softmax(), "scores")
    return scores, label, layer.classification_cost(scores, label, name="cost", top_k=2)


def test_a_layers_record():
    extra = attr.Extra(error_clipping_threshold=2, drop_rate=0.25)
    hidden = layer.fc([dense("a"), dense("b")], 6 / 2, name="h", layer_attr=extra)
    record = described(hidden, "layers")["h"]
    assert record.pop("where").startswith("test_topology.py:")
    assert record == {
        "name": "h",
        "type": "fc",
        "size": 3,
        "inputs": ["a", "b"],
        "roles": ["input", "input"],
        "weights": ["_h.w0", "_h.w1"],
        "bias": "_h.wbias",
        "act": "tanh",
        "drop_rate": 0.25,
        "error_clipping": 2,
        "attrs": {},
    }


def test_terms_take_their_layers_size_and_one_position_each():
    a, b = dense("a", 5, 1), dense("b", 2, 1)
    terms = [
        layer.identity_projection(a, offset=1),
        layer.dotmul_operator(x=b, y=b),
        layer.trans_full_matrix_projection(a),
    ]
    record = described(layer.mixed(input=terms, name="m"), "layers")["m"]
    assert record["inputs"] == ["a", "b", "b", "a"]
    assert record["weights"] == [None, None, "_m.w2"]
    assert [(t["size"], t["weights"]) for t in record["terms"]] == [
        (2, []),
        (2, []),
        (2, ["_m.w2"]),
    ]


def test_only_ancestors_are_kept_and_outputs_keep_their_order():
    b, _, a = dense("b"), dense("unused"), dense("a")
    first, second = layer.fc(a, 1, name="first"), layer.fc([a, b], 1, name="second")
    layer.fc(first, 1, name="after")
    topology = Topology([second, first])
    assert topology.data_type() == [("b", b.data_type), ("a", a.type)]
    assert topology.data_layers() == {"b": b, "a": a}
    assert topology.proto().output_layer_names == ["second", "first"]
    assert topology.get_layer("first") is first
    assert topology.get_layer("after") is topology.get_layer_proto("after") is None
    assert topology.get_layer_proto("second").type == "fc"
    assert topology.proto() == layer.parse_network([second, first])
    assert "second = fc(a, b): size 1, tanh" in str(topology.proto())


def test_a_long_chain_needs_no_recursion():
    x = dense("x")
    for _ in range(10_000):
        x = -x
    assert len(Topology(x).proto().layers) == 10_001


def test_shared_ancestors_are_visited_once():
    x = dense("x")
    for _ in range(100):
        x = x + x
    assert len(Topology(x).proto().layers) == 101


def test_initial_distributions():
    x = dense("x", 16)
    named = attr.Param(learning_rate=2)
    outputs = [
        layer.fc(x, 2, name="default"),
        layer.fc(x, 2, name="given", param_attr=attr.Param(initial_mean=3), bias_attr=named),
        layer.fc(x, 2, name="uniform", param_attr=attr.Param(initial_min=1, initial_max=2)),
        layer.batch_norm(x, name="bn", mean_var_names=["mean", "variance"]),
        layer.batch_norm(x, name="bn_given", param_attr=named),
        layer.layer_norm(x, name="ln", param_attr=named, bias_attr=named),
        layer.prelu(x, name="prelu"),
    ]
    parameters = described(outputs, "parameters")
    expected = {
        "_default.w0": (0, 0.25),
        "_default.wbias": (0, 0),
        "_given.w0": (3, 0.01),
        "_given.wbias": (0, 1),
        "_uniform.w0": (1.5, 0.5),
        "_bn.w0": (1, 0),
        "variance": (0, 0),
        "_bn_given.w0": (0, 0.25),
        "_ln.w0": (1, 0),
        "_ln.wbias": (0, 0),
        "_prelu.w0": (0.25, 0),
    }
    for name, distribution in expected.items():
        assert (parameters[name]["initial_mean"], parameters[name]["initial_std"]) == distribution
    assert parameters["_uniform.w0"]["initial_strategy"] == 1
    assert parameters["mean"]["is_static"]
    assert named.attr == {"initial_smart": True, "learning_rate": 2}


def test_a_shared_parameter_has_the_settings_of_all_its_declarations():
    def fill(name):
        return np.ones((4, 4))

    first = attr.Param("w", sparse_update=True, initializer=fill, update_hooks=attr.Hook("pruning"))
    inner = layer.fc(dense("x"), 4, param_attr=first, bias_attr=False)
    topology = Topology(
        layer.fc(inner, 4, param_attr=attr.Param("w", is_static=True), bias_attr=False)
    )
    (record,) = topology._description()["parameters"]
    assert record["sparsity_ratio"] == 0.6
    assert record["is_static"]
    assert topology.use_sparse_updater()
    assert topology._initializers() == {"w": fill}


def test_evaluators_and_printers_follow_their_inputs():
    scores, label, cost = classifier()
    best = layer.max_id(scores, name="best")
    handle = evaluator.sum(best, name="mean_id")
    evaluator.classification_error(scores, label, name="classification_error_evaluator", top_k=2)
    layer.printer([scores, label], name="shown")

    assert not described(scores, "evaluators")
    assert "shown" not in described(scores, "layers")
    assert "shown" in described(cost, "layers")
    (kept,) = described(cost, "evaluators").values()
    assert (kept["name"], kept["attrs"]["top_k"]) == ("classification_error_evaluator", 2)
    description = Topology(cost, handle)._description()
    assert "mean_id" in by_name(description["evaluators"])
    assert (description["outputs"], description["extra_outputs"]) == (["cost"], ["best"])


def test_a_group_keeps_only_what_is_used():
    boot, idle_boot = dense("boot"), dense("idle_boot")

    def step(x, clock, context, idle):
        state = layer.fc([x, context, layer.memory("h", 4, boot_layer=boot)], 4, name="h")
        evaluator.sum(state, name="mean")
        spare = layer.fc([idle, layer.memory("spare", 4, boot_layer=idle_boot)], 4, name="spare")
        return state, spare

    statics = [layer.StaticInput(dense(name)) for name in ("context", "idle")]
    inputs = [dense("x", level=1), dense("clock", level=1), *statics]
    state, _ = layer.recurrent_group(step, inputs, reverse=True, name="g")
    description = Topology(state)._description()
    assert description["inputs"] == ["boot", "context", "x", "clock"]
    group, output = description["layers"][-2:]
    assert group["inputs"] == ["x", "clock", "context", "boot"]
    assert group["roles"] == ["in_link", "in_link", "static", "boot"]
    assert group["attrs"] == {"reverse": True, "outputs": ["h@g"]}
    inner = by_name(group["step"])
    assert list(inner) == ["x@g", "clock@g", "__memory_0__@g", "h+delay1@g", "h@g"]
    assert inner["__memory_0__@g"]["attrs"] == {"outer": "context", "static": True}
    assert inner["h+delay1@g"]["attrs"] == {"boot_layer": "boot", "source": "h@g"}
    assert (output["inputs"], output["attrs"]) == (["g"], {"output": "h@g"})
    assert [record["name"] for record in description["evaluators"]] == ["mean@g"]
    assert state.reverse


def test_a_label_passed_to_a_step_is_still_a_data_layer():
    def step(x, label):
        return layer.classification_cost(layer.fc(x, 3, activation.Softmax()), label)

    inputs = [dense("x", level=1), layer.data("label", data_type.integer_value_sequence(3))]
    cost = layer.recurrent_group(step, inputs, name="g")
    assert list(described(cost, "evaluators")) == ["classification_error_evaluator@g"]
    assert list(Topology(cost).data_layers()) == ["x", "label"]


def test_a_model_may_hold_several_searches():
    def search(name, *sources):
        inputs = [layer.GeneratedInput(5, "table", 2), *map(layer.StaticInput, sources)]
        return layer.beam_search(
            lambda word, *statics: layer.fc([word, *statics[1:]], 5, activation.Softmax()),
            inputs,
            0,
            1,
            3,
            name=name,
            length_penalty=0.5,
        )

    x = dense("x")
    description = Topology([search("one", x), search("two", dense("idle"), x)])._description()
    assert description["outputs"] == ["__beam_search_predict__", "__beam_search_predict__two"]
    layers = by_name(description["layers"])
    # A static input that no layer reads is kept only if nothing else counts the samples.
    assert layers["one"]["inputs"] == layers["two"]["inputs"] == ["x"]
    assert layers["one"]["attrs"]["length_penalty"] == 0.5
    previous = by_name(layers["one"]["step"])["__beam_search_predict__+delay1@one"]
    assert previous["attrs"] == {"boot_with_const_id": 0, "source": "__beam_search_predict__@one"}


def test_allowed_transitions_are_flattened_by_rows():
    path = layer.crf_decoding(
        dense("x", 2, 1), 2, name="path", allowed=[[True, False], [True, True]]
    )
    assert described(path, "layers")["path"]["attrs"]["allowed"] == [1, 0, 1, 1]


def test_image_geometry_is_passed_on():
    image = layer.data("image", data_type.dense_vector(24), height=2, width=4)
    kept = layer.dropout(layer.prelu(layer.batch_norm(image)), 0.5)
    made = [kept, layer.concat([image, kept]), layer.concat([image, dense("x")]), layer.fc(kept, 8)]
    assert [(x.num_filters, x.height, x.width) for x in made] == [
        (3, 2, 4),
        (None, 2, 4),
        (None, 0, 0),
        (None, 0, 0),
    ]


@pytest.mark.parametrize("stream_type", [io.BytesIO, io.StringIO])
def test_serializing_round_trips(stream_type):
    words = layer.data("词", data_type.integer_value_sequence(9))
    topology = Topology(networks.simple_gru(layer.embedding(words, 3), 2))
    stream = stream_type()
    topology.serialize_for_inference(stream)
    loaded = Topology._load(stream.getvalue())
    assert loaded._description() == topology._description()
    assert json.loads(stream.getvalue()) == json.loads(topology.proto().SerializeToString())
    assert json.loads(stream.getvalue())["version"] == 2
    assert loaded.data_type() == topology.data_type()


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\x80\x02}q",
        b"[]",
        b'{"layers": [3]}',
        b'{"version": 3, "layers": [], "inputs": [], "outputs": []}',
        b"[" * 100_000,
        b'{"layers": [], "inputs": [], "outputs": ["absent"]}',
    ],
    ids=lambda content: repr(content[:20]),
)
def test_a_foreign_file_is_refused(content):
    with pytest.raises(FormatError):
        Topology._load(content)


def test_building_a_network_imports_no_numpy():
    program = (
        "import sys, sampan as p\n"
        "x = p.layer.data('x', p.data_type.dense_vector_sequence(2))\n"
        "p.layer.fc(p.networks.bidirectional_lstm(x, 2), 2, bias_attr=True)\n"
        "sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
