"""`Model`."""

import copy
import json
import lzma
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import pyarrow
import pytest
import scipy.sparse

import sampan as paddle
from conformance import harness
from conformance.feed import Feed
from conformance_networks import CASES
from file_layout import VERSION_1
from sampan import Model, Ragged, _core, data_type, layer
from sampan._feed import splitting
from small_models import bag, recurrent_classifier, train, word_vectors

# The description of each conformance network, as a model file of version 1 holds it.
KEPT = json.loads(lzma.decompress((VERSION_1 / "descriptions.json.xz").read_bytes()))
WORDS = [[1, 2], [], [3], [4, 4, 0], [2]]


def plain(result):
    if isinstance(result, list):
        return [*map(plain, result)]
    offsets = [starts.tolist() for starts in getattr(result, "offsets", ())]
    values = getattr(result, "values", result)
    return offsets, values.dtype, values.shape, values.tobytes()


def test_outputs_of_different_widths_and_levels():
    """Fault C2."""
    model = bag()
    outputs = [model.scores, layer.embedding(input=model.words, size=3)]
    parameters, batch = paddle.parameters.create(outputs), [([1, 2],), ([3],)]
    scores, vectors = Model(outputs, parameters).predict(batch)
    assert scores.shape == (2, 2)
    assert (vectors.lengths.tolist(), vectors.values.shape) == ([2, 1], (3, 3))
    with pytest.raises(paddle.ModelError, match=r"Model\.predict.*flatten_result=False"):
        paddle.infer(outputs, parameters, batch)


def test_eight_threads_share_a_model_while_another_comes_and_goes(tmp_path):
    """Fault C4."""
    Model(*recurrent_classifier()).save(tmp_path / "model")
    batches = [[([n] * (3 * n + 1),)] * 2 for n in range(8)]
    expected = [plain(Model.load(tmp_path / "model").predict(batch)) for batch in batches]
    model = Model.load(tmp_path / "model")
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda batch: [plain(model.predict(batch)) for _ in range(30)], batches)
        for _ in range(20):
            assert plain(Model.load(tmp_path / "model").predict(batches[1])) == expected[1]
        assert list(answers) == [[answer] * 30 for answer in expected]


@pytest.mark.usefixtures("no_garbage")
def test_steady_predictions_take_no_buffer_from_the_system():
    paddle.init(threads=1)  # on several, the largest number of live buffers depends on timing
    model = Model(*recurrent_classifier())
    batches = [[([7] * steps,)] * samples for samples in (1, 32) for steps in (0, 3, 40)]

    def predict_all(times):
        for batch in batches * times:
            model.predict(batch)
        statistics = _core.memory_statistics()
        return statistics["system_allocations"], statistics["live_bytes"]

    assert predict_all(2) == predict_all(10)


def test_a_model_keeps_its_values_and_metadata_through_training_and_pickling():
    trained = bag()
    model = Model([trained.summed], trained.parameters, {0: ("a", np.float32(0.5)), "é": "\udc80"})
    train(trained, [([1, 2], 1)])
    model.metadata["later"] = np.arange(2)
    for same in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert same.metadata == {"0": ["a", 0.5], "é": "\udc80", "later": [0, 1]}
        (summed,) = same.predict([([1, 2],)])
        assert summed.tolist() == [[3, -3]]


@pytest.mark.parametrize("metadata", [{1, 2}, float("nan"), [b"bytes"], np.longdouble(1)])
def test_metadata_must_be_json(metadata):
    model = bag()
    with pytest.raises(paddle.Error, match="metadata must be made of"):
        Model(model.scores, model.parameters, metadata)


@pytest.mark.parametrize("batch_size", [None, 1, 2, 100])
@pytest.mark.parametrize(
    "form",
    [
        lambda: [(words,) for words in WORDS],
        lambda: ((iter(words),) for words in WORDS),
        lambda: {"words": iter(WORDS)},
        lambda: {"words": Ragged.from_lists(WORDS)},
        lambda: {"words": pyarrow.chunked_array([WORDS[:3], WORDS[3:]])},
    ],
)
def test_splitting_never_changes_the_result(form, batch_size, monkeypatch):
    parts = bag()
    model = Model([parts.scores, parts.vectors, layer.max_id(parts.vectors)], parts.parameters)
    expected = model.predict({"words": WORDS})
    assert expected[2].to_lists() == [[0] * len(words) for words in WORDS]
    monkeypatch.setattr(splitting, "_NUMBERS_PER_BATCH", 20)
    assert plain(model.predict(form(), batch_size=batch_size)) == plain(expected)


def test_nested_sequences_arrays_and_sparse_matrices_are_split():
    nested = layer.data("nested", data_type.integer_value_sub_sequence(5))
    sparse = layer.data("sparse", data_type.sparse_binary_vector(3))
    dense = layer.data("dense", data_type.dense_vector_sequence(1))
    outputs = [layer.embedding(nested, 2), layer.fc(sparse, 2), layer.fc(dense, 2)]
    model = Model(outputs, paddle.parameters.create(outputs))
    columns = {
        "nested": [WORDS, [], WORDS[2:]],
        "sparse": scipy.sparse.eye(3, format="coo"),
        "dense": np.arange(6.0).reshape(3, 2, 1),
    }
    assert plain(model.predict(columns, batch_size=2)) == plain(model.predict(columns))
    assert [len(result) for result in model.predict([])] == [0, 0, 0]


@pytest.mark.parametrize("form", [lambda rows: [*zip(rows)], lambda rows: {"words": rows}])
def test_a_long_input_takes_bounded_memory(form, monkeypatch):
    def watch(results):
        rows.append(results[1].value.rows)
        return results

    words, vectors = word_vectors()
    outputs = [layer.pooling(layer.fc(vectors, 4000)), layer.embedding(words, 1)]
    model, rows = Model(outputs, paddle.parameters.create(outputs)), []
    forward = model._inference._forward_batch
    monkeypatch.setattr(model._inference, "_forward_batch", lambda batch: watch(forward(batch)))
    assert len(model.predict(form([[1] * 500] * 20))[0]) == 20
    assert sum(rows) == 10_000
    assert max(rows) * 4000 * _core.real_bytes <= 2**26


def test_errors_count_samples_from_the_start_of_the_input():
    parts = bag()
    model = Model(parts.scores, parts.parameters)
    for bad in (["cat"], [5]):
        with pytest.raises(paddle.DataError, match=r"'words'.*sample 5\b"):
            model.predict([*zip([*WORDS, bad])], batch_size=2)
    for batch in ("text", 3, [3, 4], [(), ()], {}, {"words": 3}, {"words": [3, 4]}):
        with pytest.raises(paddle.DataError):
            model.predict(batch)
    with pytest.raises(ValueError, match="batch_size"):
        model.predict([], batch_size=0)
    with pytest.raises(paddle.ModelError, match="needs one beam_search"):
        model.generate([([1],)])


def generator():
    start = layer.data("start", data_type.dense_vector(3))

    def step(word):
        state = layer.fc([word, layer.memory("state", 3, boot_layer=start)], 3, name="state")
        return layer.fc(state, 4, act=paddle.activation.Softmax())

    words = layer.GeneratedInput(size=4, embedding_name="table", embedding_size=2)
    search = layer.beam_search(step, [words], bos_id=0, eos_id=1, beam_size=3, max_length=4)
    return search, paddle.parameters.create(search)


def test_generate_gives_what_infer_does_as_lists():
    search, parameters = generator()
    model, batch = Model(search, parameters), [([1, 0, -2],), ([0, 3, 1],)]
    found = model.generate(batch)
    scores, ids = paddle.infer(search, parameters, batch, field=["prob", "id"])
    assert [[score for _, score in results] for results in found] == scores.tolist()
    sequences = [words for results in found for words, _ in results]
    assert [n for words in sequences for n in (len(words), *words, -1)] == ids.tolist()
    assert {words[-1] == 1 for words in sequences} == {True, False}
    assert model.predict(batch).to_lists() == [sequences[:3], sequences[3:]]
    assert model.generate([]) == []


@pytest.mark.parametrize("name", CASES)
@pytest.mark.filterwarnings("ignore:bias_attr=True")
def test_a_conformance_network_survives_saving(name, tmp_path):
    rng = np.random.RandomState(0)
    feed = Feed(paddle, rng)
    case = CASES[name](paddle, feed)
    outputs, batch = case.outputs + case.costs, feed.batch(case.batch_sizes[0])
    parameters = paddle.parameters.create(outputs)
    for key in parameters:
        parameters[key] = rng.uniform(0.1, 0.5, parameters.get_shape(key))
    model, results = Model(outputs, parameters), []
    model.save(tmp_path / "model")
    # A stored network keeps its meaning where a layer was corrected: see test_stored_networks.py.
    new = model._network.description
    kept = json.dumps(new if name in harness.CORRECTED else KEPT.get(name, new))
    old = _core.ModelFile(_core.FileKind.model, kept, model._inference._values, "null")
    for same in (model, Model.load(tmp_path / "model"), Model._from_file(old, name)):
        paddle.init(seed=1)  # some layers sample
        results.append(plain(same.predict(batch, feed.feeding)))
    assert results[0] == results[1] == results[2]


def test_the_summary_counts_a_shared_parameter_once():
    words, vectors = word_vectors()
    again = layer.embedding(words, 2, name="again", param_attr=paddle.attr.Param(name="table"))
    outputs = [layer.pooling(again, name="pooled"), vectors]
    rows = Model(outputs, paddle.parameters.create(outputs)).summary().splitlines()
    assert [row.split() for row in rows[2:5]] == [
        ["__embedding_0__", "embedding", "1", "2", "10", "words"],
        ["again", "embedding", "1", "2", "words"],
        ["pooled", "pooling", "0", "2", "again"],
    ]
    assert rows[-1] == "10 parameters in 1 array"


ODD_NAME = '<b>"a\\N&lt;:}\\'


def oddly_named():
    output = layer.fc(layer.data("x\n\x1b", data_type.dense_vector(1)), 1, name=ODD_NAME)
    return Model(output, paddle.parameters.create(output))


def test_names_are_escaped_in_notebooks_and_terminals():
    model = oddly_named()
    cells = ElementTree.fromstring(f"<div>{model._repr_html_()}</div>").iter("td")
    assert {ODD_NAME, r"x\n\x1b"} <= {cell.text for cell in cells}
    assert "\x1b" not in model.summary() + repr(model)


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_diagrams_show_names_as_they_are(tmp_path):
    def texts(model):
        model.diagram(tmp_path / "model.svg")
        return {node.text for node in ElementTree.parse(tmp_path / "model.svg").iter()}

    assert {ODD_NAME, r"x\n\x1b"} <= texts(oddly_named())
    assert {"beam_search", "memory", "fc, softmax"} <= texts(Model(*generator()))


def test_without_graphviz_a_diagram_can_still_be_source(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    model = oddly_named()
    with pytest.raises(paddle.Error, match="install Graphviz"):
        model.diagram(tmp_path / "model.png")
    with pytest.raises(ValueError, match="must end in"):
        model.diagram(tmp_path / "model")
    model.diagram(tmp_path / "model.dot")
    assert "n0 -> n1" in (tmp_path / "model.dot").read_text()
