"""Loading, running, sharing and training through the C library."""

import json
import os
import re
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sampan as paddle
from capi.client import (
    NOT_SUPPORTED,
    NULLPTR,
    OUT_OF_RANGE,
    PROTOBUF_ERROR,
    ROOT,
    UNDEFINED_ERROR,
    Arguments,
    Input,
    Machine,
    Matrix,
    Trainer,
    Vector,
    c,
    column_input,
)
from capi.refusals import refused
from sampan import activation, data_type, layer
from sampan.utils.merge_model import merge_v2_model

ROWS = np.float32([[1, 2, 3], [-1, 0, 0.5]])
SAMPLES = [(row,) for row in ROWS]


class Net:
    """A network with its values, in each form that the library loads."""

    def __init__(self, output, folder):
        self.output = output
        self.parameters = paddle.parameters.create(output)
        self.description = paddle.topology.Topology(output).proto().SerializeToString()
        self.folder = folder
        for name in self.parameters:
            with open(folder / name, "wb") as file:
                self.parameters.serialize(name, file)
        self.path = folder / "model"
        paddle.Model(output, self.parameters, metadata={"classes": ["a", "é"]}).save(self.path)
        self.machine = Machine.from_file(self.path)

    def infer(self, samples, output=None):
        return paddle.infer(output or self.output, self.parameters, samples)

    def merged(self):
        with open(self.folder / "values.tar", "wb") as archive:
            self.parameters.to_tar(archive)
        merge_v2_model(self.output, self.folder / "values.tar", self.folder / "merged")
        return (self.folder / "merged").read_bytes()


@pytest.fixture
def dense(tmp_path):
    x = layer.data(name="x", type=data_type.dense_vector(3))
    hidden = layer.fc(name="hidden", input=x, size=40, layer_attr=paddle.attr.Extra(drop_rate=0.5))
    net = Net(layer.fc(name="out", input=hidden, size=2, act=activation.Softmax()), tmp_path)
    net.hidden = hidden
    return net


def words(level):
    kinds = (
        data_type.integer_value,
        data_type.integer_value_sequence,
        data_type.integer_value_sub_sequence,
    )
    return layer.embedding(input=layer.data(name="words", type=kinds[level](9)), size=4)


def test_names_and_metadata(dense):
    assert (dense.machine.names("input"), dense.machine.names("output")) == (["x"], ["out"])
    assert json.loads(dense.machine.metadata()) == {"classes": ["a", "é"]}


def test_merged_layout_and_message(dense, capsys):
    values = b"".join((dense.folder / name).read_bytes() for name in dense.parameters)
    assert dense.merged() == struct.pack("<q", len(dense.description)) + dense.description + values
    assert capsys.readouterr().out == f"Generate  {dense.folder / 'merged'}  success!\n"
    seen = Machine.from_file(dense.folder / "merged").forward(Matrix.dense(ROWS)).value()
    np.testing.assert_array_equal(seen, dense.infer(SAMPLES))


def test_merging_without_a_parameter_keeps_the_old_file(dense):
    before = dense.merged()
    wider = layer.fc(name="more", input=dense.output, size=2)
    with pytest.raises(paddle.ModelError, match=r"_more\.w0"):
        merge_v2_model(wider, dense.folder / "values.tar", dense.folder / "merged")
    assert (dense.folder / "merged").read_bytes() == before


def test_every_cut_of_a_file_is_refused(dense):
    for load, data in (
        (Machine.from_bytes, dense.merged()),
        (Machine.from_bytes, dense.path.read_bytes()),
        (Machine.from_description, dense.description),
    ):
        for length in range(0, len(data), 7):
            with refused(PROTOBUF_ERROR, "."):
                load(data[:length])
        with refused(PROTOBUF_ERROR, "."):
            load(data + b"x")


def test_files_that_are_no_models(dense):
    with refused(PROTOBUF_ERROR, "absent"):
        Machine.from_file(dense.folder / "absent")
    dense.parameters.save(dense.folder / "parameters")
    with refused(PROTOBUF_ERROR, "parameters file"):
        Machine.from_file(dense.folder / "parameters")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"outputs": []}, "no outputs"),
        ({"outputs": ["absent"]}, "no layer 'absent'"),
        ({"objective": ["absent"]}, "no layer 'absent'"),
        ({"layers": [{"type": "data"}]}, "data layer has no name"),
        ({"inputs": ["hidden"]}, "must be a data layer"),
        ({"inputs": ["x", "x"]}, "listed once"),
        ({"parameters": [{"name": "w", "dims": [1]}] * 2}, "two parameters"),
        ({"version": 3}, "upgrade"),
        ({"parameters": [{"name": "w", "dims": []}]}, "no dims"),
        ({"parameters": [{"name": "w", "dims": [1.5]}]}, "extent 1.5"),
        ({"layers": [{"name": "x", "type": "data", "size": 1e300}]}, "whole number from 0"),
        ({"layers": [{"name": "x" * 2000, "type": "data"}]}, "1024 bytes"),
    ],
)
def test_bad_descriptions(dense, change, message):
    with refused(PROTOBUF_ERROR, message):
        Machine.from_description(json.dumps(json.loads(dense.description) | change).encode())


@pytest.mark.parametrize("rate", [-0.5, 1.5, 2**32, 1e300])
def test_a_drop_rate_that_is_no_probability_is_refused(dense, rate):
    description = json.loads(dense.description)
    description["layers"][-1]["drop_rate"] = rate
    with refused(PROTOBUF_ERROR, "drop_rate .*, but it must be from 0 to 1"):
        Machine.from_description(json.dumps(description).encode())


def test_a_size_that_does_not_fit_is_refused_before_anything_is_allocated(tmp_path):
    x = layer.data(name="x", type=data_type.dense_vector(3))
    description = json.loads(Net(layer.repeat(input=x, num_repeats=2), tmp_path).description)
    description["layers"][1]["attrs"]["num_repeats"] = 2**31
    with refused(NOT_SUPPORTED, "its size is 6"):
        Machine.from_description(json.dumps(description).encode()).forward(Matrix.dense(ROWS))


def test_a_cos_sim_of_size_0_is_refused_rather_than_divided_by(tmp_path):
    x = layer.data(name="x", type=data_type.dense_vector(3))
    description = json.loads(Net(layer.cos_sim(x, x), tmp_path).description)
    description["layers"][1]["size"] = 0
    with refused(NOT_SUPPORTED, "its size is 0"):
        Machine.from_description(json.dumps(description).encode()).forward(Matrix.dense(ROWS))


def test_values_are_loaded_from_a_folder_whole_or_not_at_all(dense):
    machine = Machine.from_description(dense.description)
    with refused(NULLPTR, "no parameter values"):
        machine.forward(Matrix.dense(ROWS))
    c.gradient_machine_randomize_param(machine)
    drawn = machine.forward(Matrix.dense(ROWS)).value()

    bias = dense.folder / "_out.wbias"
    for data, message in (
        (struct.pack("<IIQ2f", 1, 4, 2, 0, 0), "layout 1"),
        (struct.pack("<IIQ2f", 0, 2, 2, 0, 0), "2 bytes"),
        (struct.pack("<IIQ2f", 0, 4, 2**63, 0, 0), "but parameter '_out.wbias' has 2"),
        (struct.pack("<IIQf", 0, 4, 2, 0), "cut short"),
        (struct.pack("<IIQ3f", 0, 4, 2, 0, 0, 0), "4 bytes after"),
    ):
        bias.write_bytes(data)
        with refused(PROTOBUF_ERROR, f"_out.wbias.*{message}"):
            c.gradient_machine_load_parameter_from_disk(machine, os.fsencode(dense.folder))
    np.testing.assert_array_equal(machine.forward(Matrix.dense(ROWS)).value(), drawn)

    bias.write_bytes(struct.pack("<IIQ2d", 0, 8, 2, 0.5, -1))
    dense.parameters["_out.wbias"] = np.float32([[0.5, -1]])
    c.gradient_machine_load_parameter_from_disk(machine, os.fsencode(dense.folder))
    np.testing.assert_array_equal(machine.forward(Matrix.dense(ROWS)).value(), dense.infer(SAMPLES))


def test_a_parameter_name_cannot_lead_out_of_the_folder(dense):
    (dense.folder / "inner").mkdir()
    machine = Machine.from_description(dense.description.replace(b'"_', b'"../_'))
    with refused(PROTOBUF_ERROR, "no file within"):
        c.gradient_machine_load_parameter_from_disk(machine, os.fsencode(dense.folder / "inner"))


def test_shared_machines_see_new_values_and_outlive_their_origin(dense):
    origin = Machine.from_description(dense.description)
    part = origin.shared(paddle.topology.Topology(dense.hidden).proto().SerializeToString())
    with refused(NOT_SUPPORTED, "no parameter '_out.w0'"):
        Machine.from_description(
            paddle.topology.Topology(dense.hidden).proto().SerializeToString()
        ).shared(dense.description)
    c.gradient_machine_load_parameter_from_disk(origin, os.fsencode(dense.folder))
    del origin
    np.testing.assert_array_equal(
        part.forward(Matrix.dense(ROWS)).value(), dense.infer(SAMPLES, dense.hidden)
    )


def test_a_layer_output_is_appended_and_belongs_to_the_latest_batch(dense):
    machine = dense.machine
    with refused(NULLPTR, "run a batch first"):
        machine.layer_output("hidden")
    for scale in (1, 2):  # computed again, and then kept
        matrix = Matrix.dense(scale * ROWS)
        out = machine.forward(matrix)
        c.matrix_set_value(matrix, np.zeros_like(ROWS).ctypes)
        c.gradient_machine_get_layer_output(machine, b"hidden", out)
        assert len(out) == 2
        np.testing.assert_allclose(
            out.value(1), dense.infer([(scale * row,) for row in ROWS], dense.hidden), rtol=1e-6
        )
    with refused(OUT_OF_RANGE, "no layer 'absent'; the network has x, hidden, out"):
        machine.layer_output("absent")


def test_training_mode_drops_out_and_a_layer_output_has_the_same_mask(dense):
    seen = dense.machine.forward(Matrix.dense(ROWS), train=True).value()
    hidden = dense.machine.layer_output("hidden").value()
    assert 0.2 < (hidden == 0).mean() < 0.8
    scores = np.exp(hidden @ dense.parameters["_out.w0"])
    np.testing.assert_allclose(seen, scores / scores.sum(1, keepdims=True), rtol=1e-5)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (list, "0 slots, but needs 1: x"),
        (lambda: [None], "'x'.* has nothing for it"),
        (lambda: [Matrix.dense([[1, 2]])], "'x'.*width 2, but the layer takes 3"),
        (lambda: [Vector.of([1])], "takes a matrix"),
        (lambda: [Input(Matrix.dense(ROWS), ([0, 2],))], "1 levels of offsets"),
        (lambda: [Input(Matrix.dense(ROWS), frame=(2, 2))], "no whole number of frames"),
    ],
)
def test_bad_input_leaves_the_output_as_it_was(dense, inputs, message):
    out = dense.machine.forward(Matrix.dense(ROWS))
    with refused(OUT_OF_RANGE, message):
        c.gradient_machine_forward(dense.machine, Arguments(*inputs()), out, False)
    np.testing.assert_array_equal(out.value(), dense.infer(SAMPLES))


@pytest.mark.parametrize(
    ("ids", "offsets", "message"),
    [
        ([1, 9], ([0, 1, 2], [0, 1, 2]), "sample 1 has the id 9"),
        ([-1, 2], ([0, 2], [0, 2]), "sample 0 has the id -1"),
        ([1, 2], ([0, 3], [0, 2]), "level-0 offsets run from 0 to 3"),
        ([1, 2], ([0, 2], []), "level-1 offsets are empty"),
        ([1, 2], ([0, 1, 2], [0, 2]), "no sub-sequence does"),
        ([1, 2], (None, [0, 2]), "none of level 0"),
        ([], ([0], [0, 0]), "no sequence"),
    ],
)
def test_bad_sequences(tmp_path, ids, offsets, message):
    with refused(OUT_OF_RANGE, message):
        Net(words(2), tmp_path).machine.forward(Input(Vector.of(ids), offsets))


def test_offsets_come_back_and_empty_sequences_are_ordinary(tmp_path):
    machine = Net(words(2), tmp_path).machine
    offsets = [[0, 3, 3, 4], [0, 2, 2, 3, 4]]
    assert machine.forward(Input(Vector.of([1, 2, 3, 4]), offsets)).offsets() == offsets
    assert machine.forward(Input(Vector.of([]), [[0], [0]])).value().shape == (0, 4)


def test_inputs_must_agree_and_only_the_needed_ones_must_be_there(tmp_path):
    x = layer.data(name="x", type=data_type.dense_vector(3))
    machine = Net(
        layer.fc(input=[layer.fc(name="left", input=x, size=2), words(0)], size=1), tmp_path
    ).machine
    with refused(OUT_OF_RANGE, "'words': it has 1 samples, but 'x' has 2"):
        machine.forward(Matrix.dense(ROWS), Vector.of([1]))
    assert machine.forward_layers(["left"], Matrix.dense(ROWS), None).value().shape == (2, 2)


def test_a_description_without_types_learns_them_from_each_batch(dense):
    description = json.loads(dense.description)
    description["layers"][0]["attrs"] = {}
    machine = dense.machine.shared(json.dumps(description).encode())
    assert machine.forward(Input(Matrix.dense(ROWS), ([0, 2],))).offsets() == [[0, 2]]
    seen = machine.forward(Matrix.sparse(3, [0, 2], [0, 2])).value()
    np.testing.assert_allclose(seen, dense.infer([([1, 0, 1],)]), rtol=1e-6)


def test_threads_give_the_single_threaded_results_and_keep_their_own_messages(tmp_path):
    net = Net(layer.last_seq(input=paddle.networks.simple_lstm(input=words(1), size=8)), tmp_path)
    sentences = [list(range(length + 1)) for length in range(8)]

    def serve(sentence):
        machine = net.machine.shared(net.description)
        for _ in range(20):
            with refused(OUT_OF_RANGE, f"the id {9 + len(sentence)},"):
                machine.forward(Input(Vector.of([9 + len(sentence)]), ([0, 1],)))
            out = machine.forward(Input(Vector.of(sentence), ([0, len(sentence)],)))
        return out.value()

    with ThreadPoolExecutor(8) as pool:
        for sentence, seen in zip(sentences, pool.map(serve, sentences), strict=True):
            np.testing.assert_array_equal(seen, net.infer([(sentence,)]))


@pytest.mark.parametrize("cost", ["cross_entropy", "square_error", None])
def test_training_equals_that_of_python(dense, cost):
    label_type = data_type.dense_vector(2) if cost == "square_error" else data_type.integer_value(2)
    labels = [[0, 1], [1, 0]] if cost == "square_error" else [1, 0]
    make_cost = layer.square_error_cost if cost == "square_error" else layer.classification_cost
    total = make_cost(
        name="total", input=dense.output, label=layer.data(name="label", type=label_type)
    )
    if cost is None:
        paddle.Model([dense.output, total], dense.parameters).save(dense.path)
    machine = Machine.from_file(dense.path)
    trainer = Trainer(machine, None if cost else "total", cost, method="adam", learning_rate=0.01)
    seen = [trainer.step(Matrix.dense(ROWS), column_input(labels, label_type)) for _ in range(3)]
    c.trainer_end_pass(trainer)
    c.gradient_machine_save(machine, os.fsencode(dense.folder / "trained"))

    events = []
    batches = [list(zip(ROWS, labels, strict=True))] * 3
    sgd = paddle.trainer.SGD(total, dense.parameters, paddle.optimizer.Adam(learning_rate=0.01))
    sgd.train(lambda: iter(batches), 1, events.append)
    np.testing.assert_allclose(
        seen, [e.cost for e in events if isinstance(e, paddle.event.EndIteration)], rtol=1e-6
    )
    trained = paddle.parameters.Parameters.load(dense.folder / "trained")
    for name in dense.parameters:
        np.testing.assert_allclose(trained[name], dense.parameters[name], rtol=1e-6)
    assert Machine.from_file(dense.folder / "trained").metadata() == machine.metadata()


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ({"layer": "absent"}, OUT_OF_RANGE, "no layer 'absent'"),
        ({"cost": "hinge"}, OUT_OF_RANGE, "cross_entropy, square_error or NULL"),
        ({"rate": 1}, OUT_OF_RANGE, "no setting 'rate'.*learning_rate"),
        ({"learning_rate": "nan"}, OUT_OF_RANGE, "0 or more"),
        ({"beta1": 1}, OUT_OF_RANGE, "below 1"),
        ({"method": "adam", "epsilon": 0}, OUT_OF_RANGE, "above 0"),
        ({"clip_norm": -1}, OUT_OF_RANGE, "above 0"),
        ({"cost": "cross_entropy", "method": "newton"}, NOT_SUPPORTED, "adam"),
    ],
)
def test_bad_trainers(dense, options, code, message):
    with refused(code, message):
        Trainer(dense.machine, **options)


def test_a_bad_step_changes_nothing(dense):
    trainer = Trainer(dense.machine, cost="cross_entropy", learning_rate=1, clip_norm=0)
    with refused(OUT_OF_RANGE, "sample 1 has the id 2"):
        trainer.step(Matrix.dense(ROWS), Vector.of([0, 2]))
    with refused(OUT_OF_RANGE, "no samples"):
        trainer.step(Matrix.dense(ROWS[:0]), Vector.of([]))
    with refused(UNDEFINED_ERROR, "not finite"):
        trainer.step(Matrix.dense(ROWS * np.nan), Vector.of([0, 1]))
    with refused(NOT_SUPPORTED, "no cost layer"):
        Trainer(dense.machine).step(Matrix.dense(ROWS))
    np.testing.assert_array_equal(
        dense.machine.forward(Matrix.dense(ROWS)).value(), dense.infer(SAMPLES)
    )


# In a process of its own, since only the first paddle_init counts.
LIMITS = """
import sys
from capi.client import *

def report(call):
    try:
        call()
    except Failure as failure:
        print(failure.code, failure)

for flags in (["--use_gpu"], ["--threads=x"], ["--memory_limit_mb=64", "-time_limit_ms=20"], []):
    report(lambda: c.init(len(flags), strings(flags)))
report(lambda: c.matrix_create(2**12, 2**13, False))
report(lambda: Machine.from_file(sys.argv[1]).forward(Matrix.dense([[1]])))
"""


def test_flags_limit_memory_and_time(tmp_path):
    def step(x, word):
        return layer.fc(input=[x, word], size=4, act=activation.Softmax())

    x = layer.StaticInput(layer.data(name="x", type=data_type.dense_vector(1)))
    word = layer.GeneratedInput(size=4, embedding_name="table", embedding_size=2)
    endless = layer.beam_search(step, [x, word], bos_id=0, eos_id=4, beam_size=1, max_length=10**6)
    command = [sys.executable, "-c", LIMITS, Net(endless, tmp_path).path]
    lines = subprocess.check_output(command, cwd=ROOT / "tests", text=True).splitlines()
    expected = [
        "4 .*CPU",
        "2 .*--threads is 'x'",
        "None .*memory limit",
        "-1 .*time limit of 20 ms",
    ]
    for line, pattern in zip(lines, expected, strict=True):
        assert re.match(pattern, line)
