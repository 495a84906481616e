import io
import json
import os
import pickle
import re
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import sampan as paddle
from sampan import data_type, layer
from sampan.legacy.proto.ParameterConfig_pb2 import ParameterConfig
from sampan.legacy.utils import dump_config, image_util, make_model_diagram, plotcurve
from sampan.legacy.utils.dump_v2_config import dump_v2_config
from sampan.legacy.utils.preprocess_img import ImageClassificationDatasetCreater

LOG = """\
I1225 10:00:00.000001 7 log.py:1]  Batch=20 samples=40 AvgCost=9 CurrentCost=9 Eval: my_error=1
I1225 10:00:00.000001 7 log.py:1]  Test samples=10 cost=8 Eval: my_error=1
..I1225 10:00:00.000001 7 log.py:1]  Pass=4 Batch=25 samples=50 AvgCost=1e+02 Eval: my_error=0.5
I1225 10:00:00.000001 7 log.py:1]  Test samples=10 cost=3 Eval: my_error=0.75
I1225 10:00:00.000001 7 log.py:1]  Pass=5 Batch=25 samples=50 AvgCost=2 Eval: my_error=0.25
I1225 10:00:00.000001 7 log.py:1]  Test samples=10 cost=1.5 Eval: my_error=0
"""
CONFIG = """\
from paddle.trainer_config_helpers import *
print("noise")
settings(batch_size=7)
def step(x):
    return fc_layer([x, memory("cell", 3)], size=3, name="cell")
x = data_layer('a "b" <c>', get_config_arg("width", int, 2))
outputs(last_seq(recurrent_group(step, x, reverse=True, name="loop")))
"""


@pytest.fixture(autouse=True)
def _work_in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with paddle.scope():
        yield


def test_curves_pair_each_pass_with_its_test():
    assert plotcurve._read_curves(["error", "AvgCost"], LOG.splitlines()) == {
        "AvgCost": {4: 100, 5: 2},
        "error": {4: 0.5, 5: 0.25},
        "Test AvgCost": {4: 3, 5: 1.5},
        "Test error": {4: 0.75, 5: 0},
    }


@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\n"), ("utf-16", "\r\n"), ("gbk", "\r")])
def test_the_suffix_chooses_the_format(encoding, end):
    Path("log").write_bytes(("词\n" + LOG).replace("\n", end).encode(encoding))
    plotcurve.main(["AvgCost", "-i", "log", "-o", "curve.SVG", "error"])
    assert "<!-- Test error -->" in Path("curve.SVG").read_text()


def test_no_data_makes_no_picture(capsys):
    plotcurve.plot_paddle_curve(["absent"], io.StringIO(LOG), "curve.png")
    assert capsys.readouterr().err == "No data to plot. Exiting!\n"
    assert not os.listdir()


def test_a_diagram_shows_groups_memories_and_parameters():
    Path("net.conf").write_text(CONFIG)
    make_model_diagram.main(["net.conf", "net.dot"])
    text = Path("net.dot").read_text()
    assert r'label="a \"b\" <c>\ntype=data"' in text
    assert r'style=dashed; label="loop <==\ntype=recurrent_group"' in text
    cell = re.search(
        r'(l\d+) \[label="cell@loop\\ntype=fc\\nact=tanh\\nbias=_cell@loop.wbias', text
    )
    memory = re.search(rf"{cell[1]} -> (l\d+) \[style=dashed", text)
    assert f'{memory[1]} -> {cell[1]} [label="_cell@loop.w1"]' in text


def test_a_config_is_dumped_in_three_forms(capfd):
    Path("net.conf").write_text(CONFIG)
    dumps = []
    for form in ([], ["--whole"], ["--binary"]):
        dump_config.main(["net.conf", "width=11", *form])
        dumps.append(capfd.readouterr().out)
    assert "size 11" in dumps[0]
    assert ["batch_size: 7" in dump for dump in dumps] == [False, True, False]
    assert json.loads(dumps[2])["layers"][0]["size"] == 11


def test_a_dumped_network_and_a_converted_archive_infer():
    x = layer.data("x", data_type.dense_vector(2))
    y = layer.fc(x, 1, name="y", act=paddle.activation.Linear(), bias_attr=False)
    dump_v2_config(y, "network", binary=True)
    config = ParameterConfig()
    config.name, config.size = "_y.w0", np.prod([2, 1])
    config.dims.extend(np.array([2, 1]))
    values = np.array([0, 4, 2, 0], "<u4").tobytes() + np.array([3, 5], "<f4").tobytes()
    with tarfile.open("archive", "w") as archive:
        for name, data in (("_y.w0", values), ("_y.w0.protobuf", config.SerializeToString())):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    with open("network", "rb") as file:
        parameters = paddle.parameters.Parameters.load("archive")
        assert paddle.inference.Inference(parameters, fileobj=file).infer([([1, 10],)]) == 53
    parsed = ParameterConfig()
    parsed.ParseFromString(config.SerializeToString())
    assert parsed == config


def test_crops_pad_centre_and_mirror():
    picture = np.arange(1, 31).reshape(3, 2, 5)
    assert image_util.crop_img(picture, 3)[0].tolist() == [[2, 3, 4], [7, 8, 9], [0, 0, 0]]
    np.random.seed(1)
    seen = {tuple(image_util.crop_img(picture[0], 2, False, False)[0]) for _ in range(100)}
    assert seen == {(i, i + 1) for i in range(1, 5)} | {(i + 1, i) for i in range(1, 5)}
    less = image_util.preprocess_img(picture, np.ones((3, 2, 2)), 2, False)
    assert less[:4].tolist() == [1, 2, 6, 7]

    crops = image_util.oversample([np.arange(20).reshape(4, 5, 1)], (2, 2))
    assert crops.dtype == np.float32
    assert crops[:, 0, 0, 0].tolist() == [0, 3, 10, 13, 6, 1, 4, 11, 14, 7]


def test_a_transformer_leaves_its_input():
    pixels = np.array([[[1, 2, 3]]], np.uint8)
    transformer = image_util.ImageTransformer((2, 0, 1), (2, 1, 0), np.array([0.5, 5, 0]))
    assert transformer.transformer(pixels).tolist() == [[[2.5]], [[-3]], [[1]]]
    assert pixels.tolist() == [[[1, 2, 3]]]


def test_the_mean_comes_from_a_pickle_or_an_npz_file():
    meta = {"data_mean": np.arange(16)}
    np.savez("mean.npz", **meta)
    Path("mean").write_bytes(pickle.dumps(meta, protocol=2))
    for path in ("mean.npz", "mean"):
        assert image_util.load_meta(path, 4, 2, color=False).tolist() == [[5, 6], [9, 10]]
    with pytest.raises(ValueError, match=r"16 numbers.*\(3, 4, 4\)"):
        image_util.load_meta("mean", 4, 2)
    Path("mean").write_text("1,2,3")
    with pytest.raises(paddle.FormatError, match="not a pickle"):
        image_util.load_meta("mean", 4, 2)


def make_pictures():
    for part, counts in (("train", (2, 4)), ("test", (1, 1))):
        for name, count, shade in zip(("dark", "light"), counts, (30, 240), strict=True):
            folder = Path("set", part, name)
            folder.mkdir(parents=True)
            (folder / "._0.png").write_text("not an image")
            for i, mode in zip(range(count), ("RGBA", "L", "RGB", "P"), strict=False):
                picture = Image.new("L", (15, 10), shade).convert(mode)
                picture.save(folder / f"{i}.{'PNG' if i else 'png'}")


@pytest.mark.parametrize("color", [True, False])
def test_folders_of_images_become_mixed_batches(color):
    make_pictures()
    creater = ImageClassificationDatasetCreater("set", 5, color)
    creater.num_per_batch = 3
    folder = Path(creater.create_batches())

    def load(path):
        return pickle.loads(Path(path).read_bytes())

    names = (folder / "train.list").read_text().split("\n")
    assert names == ["set/batches/train_batch_000", "set/batches/train_batch_001"]
    for batch in map(load, names):
        assert sorted(batch["labels"]) == [0, 1, 1]
        for jpeg, label in zip(batch["images"], batch["labels"], strict=True):
            pixels = image_util.decode_jpeg(jpeg)
            assert pixels.shape == ((3, 5, 8) if color else (5, 8))
            assert pixels.mean() == pytest.approx((30, 240)[label], abs=2)
    assert load(folder / "labels.pkl") == {"dark": 0, "light": 1}
    meta = load(folder / "batches.meta")
    assert meta.pop("data_mean").tolist() == [170] * (75 if color else 25)
    assert meta == {"image_size": 5, "mean_image_size": 5, "num_classes": 2, "color": color}

    Path("set/train/dark/0.png").write_text("damaged")
    creater.create_batches()
    creater.overwrite = True
    with pytest.raises(paddle.FormatError, match=r"dark/0\.png"):
        creater.create_batches()
    assert not (folder / "train.list").exists()


def test_the_sets_must_have_the_same_classes():
    make_pictures()
    os.rename("set/test/dark", "set/test/Dark")
    with pytest.raises(paddle.DataError, match=r"\['dark', 'light'\].*\['Dark', 'light'\]"):
        ImageClassificationDatasetCreater("set", 5).create_batches()
