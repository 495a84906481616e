"""Saving, the predictor, and `sampan convert`."""

import concurrent.futures
import os
import runpy
import shutil
from pathlib import Path

import numpy as np
import paddle.fluid as fluid
import pytest
from paddle.fluid import core, layers

import sampan
from fluid.kit import two_layers
from fluid.recorded import CASES, HERE
from onnx_runs import assert_agree, session_of
from sampan._runtime.network import Network
from sampan.cli import main
from sampan.legacy.fluid._files import records
from servers import serving

SAVED = HERE / "expected" / "files"
OPTIONS = {"t1_model_images": {"model_filename": "model", "params_filename": "params"}}
MODELS = sorted(x.name for x in SAVED.glob("*model*") if x.is_dir())


def test_a_save_that_fails_leaves_the_old_files(t, monkeypatch):
    two_layers(t)
    t.start()
    fluid.io.save_params(t.exe, "saved")
    before = {x.name: x.read_bytes() for x in Path("saved").iterdir()}
    t.exe.run(fluid.default_startup_program())
    write, calls = records.write, iter(range(3))

    def write_until_full(stream, value):
        if next(calls, None) is None:
            raise OSError(28, "No space left on device")
        write(stream, value)

    monkeypatch.setattr(records, "write", write_until_full)
    with pytest.raises(OSError, match="No space"):
        fluid.io.save_params(t.exe, "saved")
    assert {x.name: x.read_bytes() for x in Path("saved").iterdir()} == before


def test_chosen_variables_are_loaded_and_names_may_have_slashes(t):
    layers.fc(t.reals("x", [2]), 3, param_attr="encoder/w")
    t.start()
    fluid.io.save_persistables(t.exe, Path("saved"))
    weights = t.value("encoder/w")
    os.unlink("saved/fc_0.b_0")
    t.exe.run(fluid.default_startup_program())
    with pytest.raises(FileNotFoundError, match=r"fc_0\.b_0"):
        fluid.io.load_params(t.exe, "saved")
    assert (t.value("encoder/w") != weights).all()
    fluid.io.load_vars(t.exe, "saved", predicate=lambda x: os.path.exists(f"saved/{x.name}"))
    assert (t.value("encoder/w") == weights).all()
    assert not t.value("fc_0.b_0").any()


def test_a_parameter_that_was_set_from_doubles_is_saved_as_declared(t):
    layers.create_parameter([2], "float32", "w")
    fluid.global_scope().var("w").get_tensor().set(np.array([0.5, 2.0]), t.place)
    fluid.io.save_params(t.exe, "saved")
    fluid.io.load_params(t.exe, "saved")
    np.testing.assert_array_equal(t.value("w"), np.array([0.5, 2], "float32"), strict=True)


def test_saving_needs_values(t):
    two_layers(t)
    with pytest.raises(sampan.ModelError, match="startup program"):
        fluid.io.save_params(t.exe, "saved")


def test_a_model_is_cut_at_its_feeds(t):
    reader = layers.py_reader(2, [[-1, 2]], ["float32"])
    hidden = layers.fc(layers.read_file(reader), 3)
    y, label = layers.fc(hidden, 1), layers.data("label", [1])
    t.start()
    with pytest.warns(UserWarning, match=r"also need \['label'\]"):
        fluid.io.save_inference_model("unfed", hidden.name, y - label, t.exe)
    fluid.io.save_inference_model("model", hidden.name, y, t.exe)
    assert sorted(os.listdir("model")) == ["__model__", "fc_1.b_0", "fc_1.w_0"]
    program, feeds, targets = fluid.io.load_inference_model("model", t.exe)
    (found,) = t.exe.run(program, {feeds[0]: np.eye(3)}, targets)
    np.testing.assert_allclose(found, t.value("fc_1.w_0") + t.value("fc_1.b_0"), 1e-6)


def words(ids):
    tensor = core.PaddleTensor(np.array(ids))
    tensor.lod, tensor.shape = [[0, len(ids)]], [len(ids), 1]
    return tensor


def test_a_predictor_has_its_own_scope_and_serves_threads():
    predictor = core.create_paddle_predictor(core.AnalysisConfig(SAVED / "t2_model_tagger"))
    assert fluid.global_scope().find_var("crfw") is None
    texts = [np.random.RandomState(n).randint(0, 9, n) for n in range(1, 60)]

    def tags(text):
        return predictor.run([words(text)])[0].data.int64_data()

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(tags, texts)) == list(map(tags, texts))


def test_a_predictor_of_two_files():
    folder = SAVED / "t1_model_images"
    predictor = core.create_paddle_predictor(
        core.AnalysisConfig(folder / "model", folder / "params")
    )
    program, feeds, targets = fluid.io.load_inference_model(folder, None, "model", "params")
    x = np.random.rand(2, *program.global_block().var(feeds[0]).shape[1:]).astype("float32")
    (expected,) = fluid.Executor().run(program, {feeds[0]: x}, targets)
    (found,) = predictor.run([core.PaddleTensor(x)])
    assert (found.shape, found.data.float_data()) == (
        list(expected.shape),
        expected.ravel().tolist(),
    )


def test_what_a_predictor_refuses():
    predictor = core.create_paddle_predictor(core.AnalysisConfig(SAVED / "t2_model_tagger"))
    with pytest.raises(sampan.DataError, match=r"for each of \['words'\]"):
        predictor.run([])
    for field, value, complaint in [("shape", [3, 1], "2 elements"), ("lod", [[0, 3]], "offsets")]:
        tensor = words([1, 2])
        setattr(tensor, field, value)
        with pytest.raises(sampan.DataError, match=complaint):
            predictor.run([tensor])
    with pytest.raises(sampan.DataError, match="9"):
        predictor.run([words([9])])
    with pytest.raises(sampan.DataError, match="holds int64"):
        predictor.run([words([1])])[0].data.float_data()


def converted(folder, *arguments, **options):
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    flags += ["--output", "model.sampan", "--force"]
    assert main(["convert", str(folder), *arguments, *flags]) == 0
    return sampan.Model.load("model.sampan")


def as_samples(feed):
    """Return a feed as the samples of a Sampan model."""
    columns = []
    for tensor in feed.values():
        array = np.array(tensor)
        rows = array.reshape(len(array), -1)
        rows = rows[:, 0] if rows.shape[1] == 1 and rows.dtype.kind == "i" else rows
        lod = getattr(tensor, "lod", list)()
        columns.append([x.tolist() for x in (np.split(rows, lod[0][1:-1]) if lod else rows)])
    return list(zip(*columns, strict=True))


def assert_has_the_engine_s_levels(model, samples):
    description = model._network.description
    levels = description["levels"]
    records = model._network.layers
    read = {name for record in records.values() for name in record.get("inputs", ())}
    assert {records[name]["type"] for name in read - levels.keys()} <= {"recurrent_group"}
    names = [x["name"] for x in description["layers"] if x["type"] != "recurrent_group"]
    with_rows = set(description["inputs"])
    for record in description["layers"]:
        if with_rows.intersection(record.get("inputs", ())) and record["type"] != "op.from_rows":
            with_rows.add(record["name"])
    names = [name for name in names if name in with_rows]
    network = Network(description | {"outputs": names, "outputs_are_list": True})
    results = sampan.Model._over(network, model._inference._values, None).predict(samples)
    found = [len(x.offsets) if isinstance(x, sampan.Ragged) else 0 for x in results]
    assert dict(zip(names, found, strict=True)) == {name: levels[name] for name in names}


def assert_converts(t, folder, exports=True, **options):
    program, feeds, targets = fluid.io.load_inference_model(folder, t.exe, **options)
    feed = t.feed(0, feeds)
    expected = t.exe.run(program, feed, targets)
    model, samples = converted(folder, **options), as_samples(feed)
    assert_has_the_engine_s_levels(model, samples)
    found = model.predict(samples)
    for own, wanted in zip(found if len(targets) > 1 else [found], expected, strict=True):
        values = own.values if isinstance(own, sampan.Ragged) else own
        assert values.dtype.kind == wanted.dtype.kind
        np.testing.assert_allclose(values.ravel(), wanted.ravel(), 1e-5, 1e-6)
    if exports:
        feeding = {name: column for column, name in enumerate(feeds)}
        assert_agree(model, session_of(model, Path("model.onnx")), samples, feeding, spare=1)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_of_the_original_is_converted(t, name):
    t.saved = str(SAVED / name)
    runpy.run_path(str(CASES[f"files/{name}"]))["case"](t)  # which declares the inputs
    assert_converts(t, t.saved, exports=name != "t1_model_ocr", **OPTIONS.get(name, {}))


def test_rows_of_several_ids_and_padding_ids_are_converted(t):
    fields = fluid.embedding(t.ids("fields", 7, shape=[3]), [7, 2], padding_idx=0)
    text = layers.embedding(t.ids("text", 5, lod=1), [5, 2], padding_idx=1)
    scores = layers.fc([layers.reduce_sum(fields, 1), layers.sequence_pool(text, "sqrt")], 4)
    t.saved = "saved"
    t.save_model(
        ["text", "fields"],
        [layers.softmax(scores), layers.argmax(scores, 1), layers.topk(scores, 2)[0]],
    )
    assert_converts(t, "saved")


def test_the_features_of_a_recognizer_are_exported(t):
    steps = layers.im2sequence(
        layers.conv2d(t.reals("pixel", [1, 4, 9]), 2, 3, act="relu6"), [2, 1]
    )
    t.saved = "saved"
    t.save_model(["pixel"], [layers.dynamic_gru(layers.fc(steps, 6), 2, origin_mode=True)])
    assert_converts(t, "saved")


def test_a_converted_model_is_served():
    converted(SAVED / "t2_model_tagger")
    predictor = core.create_paddle_predictor(core.AnalysisConfig(SAVED / "t2_model_tagger"))
    with serving("model.sampan") as client:
        (tags,) = client.predict([{"words": [3, 1, 4]}])
    assert tags == predictor.run([words([3, 1, 4])])[0].data.int64_data()


def test_convert_takes_the_sizes_that_are_not_declared(t, capsys):
    x = fluid.data("image", [None, 2, None, None])
    t.saved = "saved"
    t.save_model(["image"], [layers.pool2d(x, 2, "avg")])
    assert main(["convert", "saved", "--output", "model.sampan"]) == 1
    assert "--shape image=2,SIZE,SIZE" in capsys.readouterr().err
    found = converted("saved", "--shape", "image=2,2,3").predict([(np.arange(12),)])
    assert found.tolist() == [[2, 3, 8, 9]]


def test_what_convert_refuses(t, capsys):
    y = layers.fc(t.reals("x", [2]), 2)
    with layers.Switch().case(layers.reduce_sum(y) > 0):
        layers.assign(y * 2, y)
    t.saved = "saved"
    t.save_model(["x"], [y])
    product = fluid.default_main_program().global_block().var("fc_0.tmp_0")
    fluid.io.save_inference_model("plain", ["x"], [product], t.exe)
    for arguments, complaint in [
        ("saved --output model.sampan", "'conditional_block'"),
        ("nowhere --output model.sampan", "No such file"),
        ("plain --output model.sampan --shape y=2", "the feeds are ['x']"),
        ("plain --output model.sampan --shape x=3", "vectors of 3"),
        ("plain --output plain/fc_0.w_0", "would overwrite"),
    ]:
        assert main(["convert", *arguments.split()]) == 1
        assert complaint in capsys.readouterr().err
    assert not os.path.exists("model.sampan")


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("outer", "the folder 'outer/inner' has one"),
        ("outer/inner/__model__", "is a file, but must be the folder"),
        ("outer/inner/__model__", "Give 'outer/inner'"),
        ("renamed", "name its file with --model-filename"),
        ("renamed --model-filename model", "--params-filename"),
    ],
)
def test_convert_says_how_to_name_a_model(arguments, advice, capsys):
    shutil.copytree(SAVED / "t1_model_text", "outer/inner")
    shutil.copytree(SAVED / "t1_model_images", "renamed")
    assert main(["convert", *arguments.split(), "--output", "model.sampan"]) == 1
    assert advice in capsys.readouterr().err


def test_convert_replaces_a_file_only_if_forced(capsys):
    Path("model.sampan").write_text("a month of training")
    assert main(["convert", str(SAVED / "t1_model_text"), "--output", "model.sampan"]) == 1
    assert "pass --force" in capsys.readouterr().err
    assert Path("model.sampan").read_text() == "a month of training"
    assert converted(SAVED / "t1_model_text").predict([([1],)])


@pytest.mark.parametrize("path", ["my model", "my model/__model__"])
def test_the_readers_of_model_files_point_to_convert(path, capsys):
    shutil.copytree(SAVED / "t1_model_text", "my model")
    Path("texts.txt").write_text("one")
    advice = "sampan convert 'my model' --output"
    for load in (sampan.Model.load, sampan.parameters.Parameters.load):
        with pytest.raises(sampan.FormatError, match=advice):
            load(path)
    for command, *rest in (["inspect"], ["predict", "texts.txt"], ["serve", "--port", "0"]):
        assert main([command, path, *rest]) == 1
        assert advice in capsys.readouterr().err
