"""Parameter sets and their files."""

import copy
import gzip
import io
import pickle
import random
import struct
import tarfile

import numpy as np
import pytest

import sampan as paddle
from conformance import harness
from sampan import _core, layer
from sampan._formats import archive as _archive
from sampan._formats.parameter_config import ParameterConfig, UpdateHook
from sampan.parameters import Parameters
from small_models import values_of

ORIGINAL = (harness.HERE / "files" / "parameters.tar").read_bytes()


def dense_parameters(size=2, name="f", **weight_settings):
    x = layer.data(name="x", type=paddle.data_type.dense_vector(3))
    weight = paddle.attr.Param(**weight_settings)
    return paddle.parameters.create(layer.fc(name=name, input=x, size=size, param_attr=weight))


def tar_of(parameters):
    archive = io.BytesIO()
    parameters.to_tar(archive)
    return archive.getvalue()


def load(data):
    return Parameters.from_tar(io.BytesIO(data))


def members_of(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        return [(member.name, archive.extractfile(member).read()) for member in archive]


def pack(members, tar_format=tarfile.GNU_FORMAT):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w", format=tar_format) as archive:
        for name, content in members:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


def value_file(values=(1, 2), code="f", layout=0, count=None):
    header = struct.pack("<IIQ", layout, struct.calcsize(code), count or len(values))
    return header + struct.pack(f"<{len(values)}{code}", *values)


def config_member(name="w", size=2, **settings):
    return f"{name}.protobuf", ParameterConfig(name, size, **settings).encode()


def test_a_set_behaves_like_a_dict_of_arrays():
    parameters = dense_parameters()
    assert parameters.names() == parameters.keys() == list(parameters) == ["_f.w0", "_f.wbias"]
    assert parameters.has_key("_f.w0")
    assert [] not in parameters
    assert [parameters.get_shape(name) for name in parameters] == [(3, 2), (1, 2)]
    assert parameters["_f.w0"].dtype.itemsize == _core.real_bytes
    assert parameters.__param_conf__["_f.w0"].initial_std == pytest.approx(3**-0.5)
    assert parameters.get_grad("_f.w0").tolist() == [0] * 6


@pytest.mark.parametrize("dtype", ["i2", "f2", "f4", "f8", ">f4"])
def test_get_and_set_copy(dtype):
    parameters = dense_parameters()
    given = np.arange(6).astype(dtype).reshape(2, 3).T
    parameters["_f.w0"] = given
    given[0, 0] = parameters["_f.w0"][1, 1] = 99
    assert parameters["_f.w0"].tolist() == [[0, 3], [1, 4], [2, 5]]


@pytest.mark.parametrize("value", [np.ones((2, 3)), np.ones(6), [[1, 1]] * 3, np.full((3, 2), "1")])
def test_set_needs_an_array_of_the_shape(value):
    with pytest.raises(ValueError, match=r"'_f.w0' needs .* \(3, 2\)"):
        dense_parameters().set("_f.w0", value)


@pytest.mark.parametrize("name", ["w", 0, None])
def test_an_unknown_name_lists_the_known(name):
    with pytest.raises(ValueError, match=r"no parameter .*_f.w0, _f.wbias"):
        dense_parameters().get(name)


def test_the_seed_decides_initial_values():
    drawn = []
    for seed in (5, 6, "5"):
        paddle.init(seed=seed)
        drawn.append(values_of(dense_parameters()))
    assert drawn[0] == drawn[2] != drawn[1]


def test_an_initializer_is_called_with_the_name():
    parameters = dense_parameters(initializer=lambda name: np.full((3, 2), len(name)))
    assert parameters["_f.w0"].tolist() == [[5, 5]] * 3


def test_a_set_can_be_pickled_and_copied():
    parameters = dense_parameters()
    for other in (pickle.loads(pickle.dumps(parameters)), copy.deepcopy(parameters)):
        assert values_of(other) == values_of(parameters)


def test_the_settings_of_the_original_are_written_back_byte_for_byte():
    for name, content in members_of(ORIGINAL):
        if name.endswith(".protobuf"):
            assert ParameterConfig.decode(content).encode() == content


def test_a_new_archive_has_the_headers_and_settings_of_the_original():
    words = layer.data(name="words", type=paddle.data_type.integer_value_sequence(12))
    states = paddle.networks.simple_lstm(input=layer.embedding(input=words, size=4), size=3)
    ours = tar_of(paddle.parameters.create(layer.fc(input=layer.last_seq(input=states), size=3)))
    assert [name for name, _ in members_of(ours)] == [name for name, _ in members_of(ORIGINAL)]
    for fields in (slice(0, 148), slice(156, 329)):  # all but the checksum and device numbers
        assert ours[1024:][fields] == ORIGINAL[1024:][fields]
    for name, config in load(ours).__param_conf__.items():
        original = load(ORIGINAL).__param_conf__[name]
        assert config.initial_std == pytest.approx(original.initial_std)
        config.initial_std = original.initial_std
        assert config == original


def test_every_kind_of_setting_survives():
    config = ParameterConfig("é", 6, dims=[2, 3], device=-2, format="csr", is_static=True)
    config.update_hooks.append(UpdateHook(sparsity_ratio=0.25))
    unknown_fields = bytes.fromhex("f00105" + "fa01026869" + "fd0100000000")
    assert ParameterConfig.decode(config.encode() + unknown_fields) == config
    assert ParameterConfig.decode(bytes.fromhex("4a03ac0202")).dims == [300, 2]


@pytest.mark.parametrize(("opener", "mode"), [(open, ""), (open, "b"), (gzip.open, "")])
def test_files_as_classic_programs_open_them(tmp_path, monkeypatch, opener, mode):
    monkeypatch.setattr(_archive, "_CHUNK_BYTES", 64)
    parameters = dense_parameters(size=50, name="längé" * 30)
    with opener(tmp_path / "model", "w" + mode) as file:
        parameters.to_tar(file)
        assert not file.closed
    with opener(tmp_path / "model", "r" + mode) as file:
        assert values_of(Parameters.from_tar(file)) == values_of(parameters)


def test_a_stream_that_cannot_seek_and_moves_few_bytes_at_a_time():
    class Trickle(io.RawIOBase):
        data = b""

        def write(self, data):
            self.data += data[:100]
            return len(data[:100])

        def read(self, count):
            part = self.data[: min(count, 100)]
            self.data = self.data[len(part) :]
            return part

    parameters, stream = dense_parameters(), Trickle()
    parameters.to_tar(stream)
    assert values_of(Parameters.from_tar(stream)) == values_of(parameters)


@pytest.mark.parametrize("file", ["model.tar", io.StringIO()])
def test_a_path_is_no_file_object(file):
    with pytest.raises(TypeError, match=r"open\(path, 'wb'\)"):
        dense_parameters().to_tar(file)


@pytest.mark.parametrize("tar_format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_an_archive_from_another_writer(tar_format):
    name = "long" * 40
    members = [config_member(name), ("README", b"notes"), ("w", value_file([3, 4], "d"))]
    members += [config_member(dims=[2, 1]), (name, value_file()), ("spare", value_file())]
    parameters = load(pack(members, tar_format))
    assert list(values_of(parameters).items()) == [(name, [[1, 2]]), ("w", [[3], [4]])]


def test_an_empty_set_can_be_saved():
    assert load(tar_of(Parameters())).names() == []


def test_an_archive_cut_anywhere_but_between_parameters_says_so():
    for length in [*range(1, len(ORIGINAL), 61), 512, 1024, 1536, 3072]:
        if length % 2048:  # each of its parameters takes four blocks
            with pytest.raises(paddle.FormatError, match="cut short"):
                load(ORIGINAL[:length])


def test_a_damaged_gzip_file_is_named(tmp_path):
    good = gzip.compress(tar_of(dense_parameters()))
    for data in (good[:-30], good[:-4], good[:-8] + bytes(8), ORIGINAL):
        (tmp_path / "model.gz").write_bytes(data)
        with gzip.open(tmp_path / "model.gz") as file, pytest.raises(paddle.FormatError) as caught:
            Parameters.from_tar(file)
        assert "model.gz" in str(caught.value)


def claiming_a_petabyte():
    member = tarfile.TarInfo("w")
    member.size = 16 + 2**50
    return member.tobuf(tarfile.GNU_FORMAT) + value_file(count=2**48)


DAMAGED = {
    "is empty": b"",
    "no tar archive": b"text" * 500,
    "gzip.open": gzip.compress(ORIGINAL),
    "damaged member header": ORIGINAL[:2050] + b"?" + ORIGINAL[2051:],
    "holds no parameters": pack([("README", b"notes")]),
    "is missing": pack([config_member()]),
    "holds 'w' twice": pack([("w", value_file()), config_member(), ("w", value_file())]),
    "parameter 'w' twice": pack([("w", value_file()), config_member(), config_member()]),
    "layout 1": pack([("w", value_file(layout=1)), config_member()]),
    "2 bytes for each": pack([("w", value_file(code="e")), config_member()]),
    "claims 99 values": pack([("w", value_file(count=99)), config_member()]),
    "has 2 values": pack([("w", value_file()), config_member(size=3)]),
    "the shape": pack([("w", value_file()), config_member(dims=[3, 1])]),
    "runs past the end": pack([("w.protobuf", b"\x0a\x09w")]),
    "ends inside 'w'": claiming_a_petabyte(),
}


@pytest.mark.parametrize("problem", DAMAGED)
def test_a_damaged_archive_says_what_is_wrong(problem):
    with pytest.raises(paddle.FormatError, match=problem):
        load(DAMAGED[problem])


def test_random_damage_is_loaded_or_refused():
    rng, good, refused = random.Random(1), ORIGINAL[:2048], 0
    for _ in range(500):
        data = bytearray(good)
        data[rng.choice([0, 512, 1024, 1536]) + rng.randrange(50)] = rng.randrange(256)
        try:
            assert [len(rows) for rows in values_of(load(data)).values()]
        except paddle.FormatError:
            refused += 1
    assert 250 < refused < 500


def test_init_from_tar_overwrites_the_shared_names_or_nothing():
    parameters = dense_parameters()
    before = values_of(parameters)
    members = [("_f.wbias", value_file()), config_member("_f.wbias")]
    members += [("w", value_file()), config_member()]
    misfit = [("_f.w0", value_file()), config_member("_f.w0")]
    with pytest.raises(paddle.ModelError, match=r"'_f.w0' has the shape \(3, 2\), but \(1, 2\)"):
        parameters.init_from_tar(io.BytesIO(pack(members + misfit)))
    assert values_of(parameters) == before
    skipped = parameters.init_from_tar(io.BytesIO(pack(members + misfit)), skip_mismatched=True)
    assert skipped == ["_f.w0"]
    assert values_of(parameters) == {**before, "_f.wbias": [[1, 2]]}


def test_one_parameter_as_a_value_file():
    parameters, file = dense_parameters(), io.BytesIO()
    parameters.deserialize("_f.wbias", io.BytesIO(value_file([5, 6])))
    for bad in (value_file([7, 8])[:-1], value_file([7, 8, 9]), b""):
        with pytest.raises(paddle.FormatError):
            parameters.deserialize("_f.wbias", io.BytesIO(bad))
    parameters.serialize("_f.wbias", file)
    assert file.getvalue() == value_file([5, 6], "f" if _core.real_bytes == 4 else "d")
