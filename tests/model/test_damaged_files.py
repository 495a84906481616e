"""Every loader refuses damaged input with a FormatError, quickly and in little memory."""

import contextlib
import gzip
import io
import json
import pickle
import random
import struct
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
from test_files import BATCHES, archive, averaged_bag

import sampan as paddle
from file_layout import VERSION_1, sealed, take_apart
from sampan import cli
from sampan.parameters import Parameters
from small_models import bag

MODEL = (VERSION_1 / "model.sampan").read_bytes()
ODD_VALUES = [None, True, -1, 0, 3, 2**63, 1e300, "", "words", [], [[]], [0], ["scores"], {}]


def mutations(data, count):
    rng = random.Random(len(data))
    for _ in range(count):
        at, size = rng.randrange(rng.choice([64, len(data)])) % len(data), rng.randint(1, 8)
        changed = rng.choice(
            [
                data[:at],
                data[:at] + bytes([data[at] ^ 1 << size - 1]) + data[at + 1 :],
                data[:at] + rng.randbytes(size) + data[at + size :],
                data[:at] + b"\xff" * size + data[at + size :],
                data[:at] + data[at + size :],
                data[:at] + b"9" * size + data[at:],
                data + bytes(size),
            ]
        )
        if changed != data:
            yield changed


def with_one_odd_value(tree, rng):
    if not tree or not isinstance(tree, list | dict) or rng.random() < 0.1:
        return rng.choice(ODD_VALUES)
    key = rng.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
    tree[key] = with_one_odd_value(tree[key], rng)
    return tree


@pytest.mark.parametrize("kind", ["model", "parameters", "checkpoint"])
def test_any_damage_to_a_file_is_found(kind, tmp_path):
    loaders = {"model": paddle.Model.load, "checkpoint": averaged_bag().trainer.load_checkpoint}
    path = tmp_path / "damaged"
    for data in mutations((VERSION_1 / f"{kind}.sampan").read_bytes(), 300):
        path.write_bytes(data)
        with pytest.raises(paddle.FormatError, match="/damaged"):
            loaders.get(kind, Parameters.load)(path)


@pytest.mark.parametrize(
    ("kind", "part"),
    [("model", "description"), ("parameters", "description"), ("checkpoint", "training")],
)
def test_nonsense_under_a_right_checksum_raises_only_our_errors(kind, part, tmp_path):
    trainer, path, rng, refused = averaged_bag().trainer, tmp_path / "file", random.Random(0), 0
    for _ in range(300):
        header, values = take_apart((VERSION_1 / f"{kind}.sampan").read_bytes())
        odd = with_one_odd_value(json.loads(header["__metadata__"][part]), rng)
        header["__metadata__"][part] = json.dumps(odd)
        path.write_bytes(sealed(header, values))
        try:
            if kind == "model":
                model = paddle.Model.load(path)
                model.summary()
                model.diagram(tmp_path / "model.dot")
                model.predict([([1],), ([2, 3],)])
            elif kind == "parameters":
                Parameters.load(path).to_tar(io.BytesIO())
            else:
                trainer.load_checkpoint(path)
                trainer.train(lambda: BATCHES)
        except paddle.Error:
            refused += 1
    assert refused > 50


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ({"name": "more", "type": "fc", "inputs": ["absent"]}, "no layer 'absent'"),
        ({"name": "more", "type": "memory", "attrs": {"source": "absent"}}, "no layer 'absent'"),
        ({"name": "more", "type": "memory", "attrs": {"source": ["words"]}}, "is array"),
        ({"name": "words", "type": "data"}, "two layers named 'words'"),
    ],
)
def test_a_bad_layer_is_found_though_no_output_needs_it(layer, message, tmp_path):
    header, values = take_apart(MODEL)
    description = json.loads(header["__metadata__"]["description"])
    description["layers"].append(layer)
    header["__metadata__"]["description"] = json.dumps(description)
    (tmp_path / "file").write_bytes(sealed(header, values))
    with pytest.raises(paddle.FormatError, match=f"/file' is damaged.*{message}"):
        paddle.Model.load(tmp_path / "file")


def test_nonsense_in_a_checkpoint_s_counts_raises_only_our_errors(tmp_path):
    header, values = take_apart((VERSION_1 / "checkpoint.sampan").read_bytes())
    wide = [entry for entry in header.values() if entry.get("dtype") in ("I64", "F64")]
    trainer, refused = averaged_bag().trainer, 0
    for at in range(0, max(entry["data_offsets"][1] for entry in wide), 8):
        for odd in (struct.pack("<q", -1), struct.pack("<d", 1e18), struct.pack("<q", 3)):
            (tmp_path / "file").write_bytes(sealed(header, values[:at] + odd + values[at + 8 :]))
            try:
                trainer.load_checkpoint(tmp_path / "file")
                trainer.train(lambda: BATCHES)
            except paddle.Error:
                refused += 1
    assert refused > 30


def test_formats_without_a_checksum_load_or_raise_a_format_error(tmp_path):
    with paddle.scope():
        model, value_file, topology = bag(), io.BytesIO(), io.BytesIO()
    model.parameters.serialize("table", value_file)
    paddle.topology.Topology(model.scores).serialize_for_inference(topology)

    def load(data, name="file"):
        (tmp_path / name).write_bytes(data)
        Parameters.load(tmp_path / name if name == "file" else tmp_path)

    def infer(data):
        with contextlib.suppress(paddle.ModelError):  # a sound description of another network
            paddle.inference.Inference(model.parameters, fileobj=io.BytesIO(data))

    for sound, loader in [
        (value_file.getvalue(), lambda data: load(data, "table")),
        (
            value_file.getvalue(),
            lambda data: bag().parameters.deserialize("table", io.BytesIO(data)),
        ),
        (archive(), load),
        (gzip.compress(archive(), mtime=0), load),
        (archive(), lambda data: model.parameters.init_from_tar(io.BytesIO(data), True)),
        (topology.getvalue(), infer),
    ]:
        refused = 0
        for data in mutations(sound, 100):
            try:
                loader(data)
            except paddle.FormatError:
                refused += 1
        assert refused > 20


def test_a_damaged_pickle_is_found():
    data = pickle.dumps(paddle.Model.load(VERSION_1 / "model.sampan"))
    with pytest.raises(paddle.FormatError, match="checksum"):
        pickle.loads(data.replace(b"softmax", b"sigmoid"))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (MODEL[:100], "cut short: its header has"),
        (MODEL[:-1], "cut short: it should have 64 bytes of values, but has 63"),
        (MODEL + b"\n", "too long"),
        (MODEL[:-1] + b"\1", "checksum does not match"),
        (MODEL.replace(b"classes", b"classeS"), "checksum does not match"),
        (MODEL.replace(b'format":"1"', b'format":"3"'), "too new.*version 3.*upgrade"),
        (b"name,label\ncat,animal\n", "not a Sampan model"),
        (safetensors.numpy.save({"w": np.ones(2)}), "Sampan did not write it"),
        ((VERSION_1 / "checkpoint.sampan").read_bytes(), "is a checkpoint.*load_checkpoint"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_message_says_what_is_wrong(data, message, tmp_path):
    (tmp_path / "file").write_bytes(data)
    with pytest.raises(paddle.FormatError, match=message):
        paddle.Model.load(tmp_path / "file")


LOAD_ALL = """
import pathlib, resource, sys
import sampan
loaders = sampan.Model.load, sampan.parameters.Parameters.load
with open("/proc/self/statm") as statm:
    cap = int(statm.read().split()[0]) * resource.getpagesize() + 2**26
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in pathlib.Path(sys.argv[1]).iterdir():
    for load in loaders:
        try:
            load(path)
        except sampan.FormatError:
            print(path.name)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_huge_claims_are_refused_under_a_cap_on_memory(tmp_path):
    def claiming(shape, size):
        header, values = take_apart(MODEL)
        header["_scores.wbias"].update(shape=shape, data_offsets=[56, 56 + size])
        return sealed(header, values)

    def with_header(text):
        return struct.pack("<Q", len(text)) + text

    files = {
        "header": struct.pack("<Q", 99_000_000) + MODEL[8:],
        "longest header": b"\xff" * 8 + MODEL[8:],
        "values": claiming([2**30, 1], 2**32),
        "overflow": claiming([2**62 + 2, 1], 8),
        "nesting": with_header(b'{"a":' * 10**6),
        "dimensions": with_header(b'{"a":{"shape":[' + b"1," * 5 * 10**6),
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    printed = subprocess.check_output([sys.executable, "-c", LOAD_ALL, tmp_path], text=True)
    assert sorted(printed.splitlines()) == sorted([*files] * 2)


def test_the_command_says_it_in_one_line(tmp_path, capsys):
    (tmp_path / "file").write_bytes(MODEL[:-1])
    assert cli.main(["inspect", str(tmp_path / "file")]) == 1
    assert capsys.readouterr().err.count("\n") == 1
