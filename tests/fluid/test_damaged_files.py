"""Damaged and hostile files get a FormatError, change nothing, and lead nowhere.

SAMPAN_FUZZ_SECONDS=600 makes mutants of the recorded models for that long.
"""

import os
import shutil
import signal
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import paddle.fluid as fluid
import pytest
from paddle.fluid import layers

import sampan
from fluid.recorded import HERE
from fuzzing import rounds
from sampan._formats import protobuf
from sampan.legacy.fluid._files import folders, messages, programs
from sampan.legacy.fluid._files.messages import encoded
from sampan.legacy.fluid._operator import Operator

MODELS = sorted(x.parent.name for x in HERE.glob("expected/files/*/__model__"))
LEAST_MUTANTS = 40


@pytest.fixture
def model(t):
    """A saved model, in the folder `model`, whose program a test may change and save again."""
    t.saved = "model"
    t.save_model(["x"], [layers.fc(t.reals("x", [2]), 3)])
    return programs.decode_model(Path("model/__model__").read_bytes())


def save(model):
    Path("model/__model__").write_bytes(programs.encode_model(model))


def refused(match, **options):
    scope = fluid.Scope()
    with fluid.scope_guard(scope), pytest.raises(sampan.FormatError, match=match):
        fluid.io.load_inference_model("model", fluid.Executor(), **options)
    assert not scope.values


@pytest.mark.parametrize("name", ["__model__", "fc_0.w_0"])
def test_a_file_that_is_cut_short(model, name):
    path = Path("model", name)
    whole = path.read_bytes()
    optional = len(encoded((4, encoded((1, 1008005))))) * (name == "__model__")  # the version
    for size in range(0, len(whole) - optional, 1 + len(whole) // 100):
        path.write_bytes(whole[:size])
        refused(name)


def test_zeros_are_no_fields(model):
    path = Path("model/__model__")
    path.write_bytes(path.read_bytes() + bytes(512))
    refused("a field has the number 0")


def test_the_parts_of_a_message_are_joined_as_protobuf_joins_them():
    parts = [encoded((1, 3), (2, [4])), encoded((1, 5), (2, [6])), b""]
    whole = messages.Message(encoded((1, parts))).message(1)
    assert (whole.integer(1), whole.integers(2)) == (5, [4, 6])


def test_an_op_with_an_output_too_many(model, exe):
    last = [op for op in model.program.global_block().ops if op.type != "fetch"][-1]
    last.outputs["Out"] *= 2
    save(model)
    program, feeds, targets = fluid.io.load_inference_model("model", exe)
    with pytest.raises(sampan.ModelError, match="more outputs than it gives"):
        exe.run(program, feed_for(program, feeds), targets)


@pytest.mark.parametrize("port", ["feed", "fetch"])
@pytest.mark.parametrize("use", ["feed", "target", "output"])
def test_the_list_of_feeds_or_targets_is_no_tensor(model, port, use):
    output = model.program.global_block().ops[-1].outputs["Out"]
    {"feed": model.feeds, "target": model.targets, "output": output}[use][0] = port
    save(model)
    refused(f"'{port}', which is no tensor")


def test_a_persistable_array(t):
    one, zero = (layers.fill_constant([1], kind, x) for kind, x in [("float32", 1), ("int64", 0)])
    array = layers.array_write(one, zero)
    assert len(t.exe.run(fetch_list=[array])[0]) == 1
    array.persistable = True
    layers.array_write(one, zero, array)
    with pytest.raises(sampan.ModelError, match="is persistable, but a scope holds only tensors"):
        t.exe.run()


def record(dtype=5, shape=(2, 3), head=bytes(12), size=24):
    description = encoded((1, dtype), (2, shape))
    return head + struct.pack("<Ii", 0, len(description)) + description + bytes(size)


@pytest.mark.parametrize(
    ("contents", "complaint"),
    [
        (record(size=28), "4 bytes follow"),
        (record(shape=(3, 2)), r"\(3, 2\) for 'fc_0.w_0', but the program has float32 of \(2, 3\)"),
        (record(shape=(2**40, 2**20)), "the program has"),
        (record(shape=(-2, -3)), "the program has"),
        (record(shape=[1] * 10), "10 axes"),
        (record(dtype=3), "int64"),
        (record(dtype=99), "unknown type"),
        (record(head=struct.pack("<IQ", 0, 2**60)), "does not begin"),
        (record(head=struct.pack("<IQQ", 0, 1, 2**60)), "ends before"),
        (record(head=struct.pack("<IQQQQ", 0, 1, 16, 0, 9)), "offsets"),
        (struct.pack("<IQIi", 0, 0, 0, -1), "ends before"),
        (b"version https://git-lfs.github.com/spec/v1\n", "does not begin"),
    ],
)
def test_a_bad_record(model, contents, complaint):
    Path("model/fc_0.w_0").write_bytes(contents)
    refused(complaint)


def test_sizes_that_agree_take_no_memory_before_the_file_has_the_numbers(model):
    model.program.global_block().var("fc_0.w_0").shape = (2**14, 2**14)
    save(model)
    Path("model/fc_0.w_0").write_bytes(record(shape=(2**14, 2**14)))
    tracemalloc.start()
    try:
        refused("ends before")
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "name", ["../secret", "a/../../secret", "/ABSOLUTE/secret", "link/secret", "linked"]
)
def test_nothing_outside_the_folder_is_read(model, name):
    Path("secret").write_bytes(record())
    os.symlink("..", "model/link")
    os.symlink("../secret", "model/linked")
    model.program.global_block().create_var(
        name.replace("/ABSOLUTE", os.getcwd()), shape=[2, 3], persistable=True
    )
    save(model)
    refused("leads out of the folder")


@pytest.mark.parametrize("name", ["./fc_0.w_0", "here/fc_0.w_0"])
def test_one_file_is_not_read_under_many_names(model, name):
    os.symlink(".", "model/here")
    model.program.global_block().create_var(name, shape=[2, 3], persistable=True)
    save(model)
    refused("stands for both")


def test_nothing_is_written_outside_the_folder(t):
    layers.fc(t.reals("x", [2]), 3, param_attr="../w", bias_attr="inner/b")
    t.start()
    with pytest.raises(ValueError, match="outside"):
        fluid.io.save_params(t.exe, "model")
    assert os.listdir() == []


@pytest.mark.parametrize("name", ["__model__", "fc_0.b_0"])
@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir])
def test_only_regular_files_are_read(model, name, make):
    os.unlink(f"model/{name}")
    make(f"model/{name}")
    refused("not a regular file")


def test_a_missing_file_is_named(model):
    os.unlink("model/fc_0.b_0")
    refused(r"needs the file 'model/fc_0\.b_0'")


@pytest.mark.parametrize("kind", ["py_func", "save", "load", "callback", "scan", "sgd", "gather"])
def test_an_op_that_is_not_covered_is_named(model, kind, monkeypatch):
    model.program.global_block().ops.append(Operator(kind, {}, {}, {"file_path": "written"}))
    with monkeypatch.context() as patch:
        patch.setattr(programs, "_FILE_OPS", {*programs._FILE_OPS, kind})
        save(model)
    refused(f"the op '{kind}': Sampan does not run")


@pytest.mark.parametrize(
    ("op", "complaint"),
    [
        (Operator("relu", {"X": ["other"]}, {"Out": ["x"]}), "not declared"),
        (Operator("relu", {}, {"Out": ["x"]}), "lacks its input"),
        (Operator("scale", {"X": ["x"]}, {"Out": ["x"]}, {"scale": "2"}), "type float"),
        (Operator("fill_constant", {}, {"Out": ["x"]}, {"shape": [2**20, 2**20]}), "constants"),
        (Operator("one_hot", {"X": ["x"]}, {"Out": ["x"]}, {"depth": 2**30}), "sizes up to"),
        (Operator("while", {"Condition": ["x"]}, {}, {"sub_block": 0}), "not its own"),
        (Operator("while", {"Condition": ["x"]}, {}, {"sub_block": 7}), "not its own"),
        (Operator("while", {"Condition": ["x"]}, {}, {"sub_block": 1}), "could not end"),
    ],
)
def test_a_bad_op(model, op, complaint):
    with model.program.inner_block():
        model.program.global_block().ops.append(op)
    save(model)
    refused(complaint)


def test_the_limits_of_a_program(model, monkeypatch):
    with monkeypatch.context() as patch:
        for module, name, complaint in [
            (programs, "MOST_OPS", "3 ops"),
            (messages, "MOST_FIELDS", "3 fields"),
            (folders, "LARGEST_PROGRAM", "at most 3"),
        ]:
            patch.setattr(module, name, 3)
            refused(complaint)
    blocks = [encoded((1, index), (2, index - 1)) for index in range(2000)]
    Path("model/__model__").write_bytes(encoded((1, blocks)))
    refused("nested more than")


def test_two_loops_may_not_give_one_sequence(model):
    """Or else the work of loading would be the product of the loops and their results."""
    with fluid.program_guard(model.program):
        x, rnn = layers.data("steps", [1], lod_level=1), layers.DynamicRNN()
        with rnn.block():
            rnn.output(rnn.step_input(x))
    top, body = model.program.blocks
    with model.program.inner_block() as second:
        second.vars, second.ops = body.vars, body.ops
    test, loop = (next(x for x in top.ops if x.type == kind) for kind in ("less_than", "while"))
    top.ops[-1:-1] = [test, Operator("while", loop.inputs, loop.outputs, {"sub_block": second.idx})]
    save(model)
    refused("an earlier loop")


def mutated(message, chance):
    """Change one field, at any depth, so that the rest of the message can still be read."""
    fields = [[number, wire, x] for number, wire, x in protobuf.decode_fields(message)]
    index = chance.choices(range(len(fields)), [len(x) if wire else 4 for _, wire, x in fields])[0]
    _, wire, payload = fields[index]
    action = chance.random()
    if action < 0.04:
        del fields[index]
    elif action < 0.08:
        fields.insert(chance.randrange(len(fields)), fields[index])
    elif wire == protobuf.VARINT:
        fields[index][2] = chance.choice(
            [0, 1, 2, 3, 5, 7, 13, payload + 1, -1, -2, 2**31 - 1, 2**62]
        )
    elif wire == protobuf.FLOAT:
        fields[index][2] = struct.pack("<f", chance.choice([0, -1, 1e38, np.inf, np.nan]))
    else:
        try:
            fields[index][2] = mutated(payload, chance)
        except (ValueError, IndexError):  # it is a text
            fields[index][2] = chance.choice(chance.texts)
    return b"".join(
        encoded((number, struct.unpack("<f", x) if wire == protobuf.FLOAT else x))
        for number, wire, x in fields
    )


def flipped(contents, chance):
    changed = bytearray(contents)
    for _ in range(chance.randint(1, 3)):
        changed[chance.randrange(len(changed))] = chance.randrange(256)
    return changed


def feed_for(program, names):
    feed = {}
    for var in map(program.global_block().var, names):
        array = np.ones(
            [3 if var.lod_level else 2, *(min(max(n, 1), 16) for n in var.shape[1:4])],
            var.form.dtype,
        )
        feed[var.name] = fluid.create_lod_tensor(array, [[2, 1]]) if var.lod_level else array
    return feed


class EndlessError(BaseException):
    """A program's loop may be endless, as long as a signal can stop it."""


@pytest.fixture
def stoppable():
    def stop(*_):
        raise EndlessError

    before = signal.signal(signal.SIGVTALRM, stop)
    yield lambda: signal.setitimer(signal.ITIMER_VIRTUAL, 5)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, before)


@pytest.mark.parametrize("name", MODELS)
def test_a_mutant_loads_or_is_refused_and_then_runs_or_is_refused(name, exe, stoppable):
    shutil.copytree(HERE / "expected" / "files" / name, "model")
    # Sampan's own form of it has no tuning attributes for mutations to be wasted on.
    original, _ = folders.read_model("model", None, None)
    for block in original.program.blocks:
        for op in block.ops:
            op.attrs = {
                key: x
                for key, x in op.attrs.items()
                if not key.startswith(("op_", "use_mkl", "use_cu"))
            }
    save(original)
    outcomes = set()
    texts = [
        *sorted(programs._FILE_OPS),
        *(x.name for x in original.program.list_vars()),
        "",
        "X",
        "Y",
        "Out",
    ]
    for chance in rounds(name, LEAST_MUTANTS, 1 / len(MODELS)):
        chance.texts = [text.encode() for text in texts]
        path = Path(
            "model",
            "__model__" if chance.random() < 0.85 else chance.choice(sorted(os.listdir("model"))),
        )
        whole = path.read_bytes()
        keeps_form = path.name == "__model__" and chance.random() < 0.8
        path.write_bytes((mutated if keeps_form else flipped)(whole, chance))
        stoppable()
        with fluid.scope_guard(fluid.Scope()):
            try:
                program, feeds, targets = fluid.io.load_inference_model("model", exe)
            except sampan.FormatError:
                outcomes.add("refused")
            else:
                try:
                    exe.run(program, feed_for(program, feeds), targets)
                    outcomes.add("ran")
                except (sampan.Error, EndlessError) as error:
                    assert "internal error" not in str(error)  # noqa: PT017
        path.write_bytes(whole)
    assert outcomes == {"refused", "ran"}


def test_saving_says_if_the_model_is_beyond_a_limit(t, monkeypatch):
    monkeypatch.setattr(programs, "MOST_OPS", 3)
    y = layers.tanh(layers.data("x", [2]))
    with pytest.warns(UserWarning, match="will not load this model: it has more than 3 ops"):
        fluid.io.save_inference_model("large", ["x"], [y], t.exe)


@pytest.mark.parametrize("value", [2.5, -np.inf])
def test_a_large_constant_is_not_spelt_out(t, value):
    y = layers.fill_constant([7, 100_003], "float32", value)
    tracemalloc.start()
    (found,) = t.exe.run(fetch_list=[y])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(found, np.full((7, 100_003), value))
    assert peak < 3 * found.nbytes
