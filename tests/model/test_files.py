"""The file format, atomic saving, and all that `Parameters.load` reads."""

import errno
import gzip
import io
import lzma
import os
import signal
import subprocess
import sys
import tarfile
import warnings

import numpy as np
import pytest
import safetensors.numpy

import sampan as paddle
from file_layout import VERSION_1, sealed, take_apart
from sampan._base import files as _files
from sampan.parameters import Parameters
from sampan.utils.merge_model import merge_v2_model
from small_models import bag, line, values_of

BAG = {
    "table": [[i, -i] for i in range(5)],
    "_scores.w0": np.float32([[0.1, -0.1], [-0.2, 0.2]]).tolist(),
    "_scores.wbias": [[0, 0]],
}
BATCHES = [[([1, 2], 1), ([3], 0)], [([2], 1)], [([1, 4], 0)]]


def averaged_bag():
    average = paddle.optimizer.ModelAverage(average_window=0.5)
    adam = paddle.optimizer.Adam(learning_rate=0.1, lazy=True, model_average=average)
    return bag(adam, sparse_update=True)


def test_a_model_of_version_1():
    model = paddle.Model.load(VERSION_1 / "model.sampan")
    assert model.metadata == {"classes": ["no", "是"]}
    scores, vectors = model.predict([([1, 2],), ([0],)])
    np.testing.assert_allclose(scores[:, 0], [1 / (1 + np.exp(-1.8)), 0.5], rtol=1e-6)
    assert vectors.to_lists() == [[[1, -1], [2, -2]], [[0, 0]]]


@pytest.mark.parametrize("kind", ["model", "parameters"])
def test_parameters_of_version_1(kind):
    assert values_of(Parameters.load(VERSION_1 / f"{kind}.sampan")) == BAG


def test_a_checkpoint_of_version_1():
    """It was saved after two of the batches."""

    def finish(model):
        events, saved = [], io.BytesIO()
        model.trainer.train(lambda: BATCHES, 1, events.append)
        model.trainer.save_parameter_to_tar(saved)
        averages = Parameters.from_tar(io.BytesIO(saved.getvalue()))
        return events, [model.parameters["table"], averages["table"], averages["_scores.w0"]]

    with paddle.scope():
        all_events, expected = finish(averaged_bag())
    model = averaged_bag()
    model.trainer.load_checkpoint(VERSION_1 / "checkpoint.sampan")
    events, found = finish(model)
    assert (len(events), events[1].batch_id) == (5, 2)
    assert events[-1].metrics == all_events[-1].metrics
    np.testing.assert_allclose(np.concatenate(found), np.concatenate(expected), atol=1e-5)


@pytest.mark.parametrize("kind", ["model", "parameters", "checkpoint"])
def test_files_are_as_documented_and_safetensors_opens_them(kind, tmp_path):
    model, path = averaged_bag(), tmp_path / "file"
    model.trainer.train(lambda: BATCHES)
    {
        "model": paddle.Model(model.scores, model.parameters).save,
        "parameters": model.parameters.save,
        "checkpoint": model.trainer.save_checkpoint,
    }[kind](path)
    assert sealed(*take_apart(path.read_bytes())) == path.read_bytes()
    tensors = safetensors.numpy.load_file(path)
    averages = io.BytesIO()
    model.trainer.save_parameter_to_tar(averages)
    averages.seek(0)
    expected = model.parameters if kind == "checkpoint" else Parameters.from_tar(averages)
    assert {name: tensors[name].tolist() for name in BAG} == values_of(expected)
    with safetensors.safe_open(path, "numpy") as file:
        assert (file.metadata()["kind"], file.metadata()["sampan_format"]) == (kind, "2")


def wide_parameters(rows, width):
    ids = paddle.layer.data("ids", paddle.data_type.integer_value(rows))
    table = paddle.attr.Param(name="table", learning_rate=0.5)
    return paddle.parameters.create(paddle.layer.embedding(ids, width, param_attr=table))


def test_a_file_of_doubles_is_converted(tmp_path):
    wide_parameters(1001, 333).save(tmp_path / "file")
    header, _ = take_apart((tmp_path / "file").read_bytes())
    doubles = np.random.default_rng(0).normal(size=(1001, 333))
    header["table"].update(dtype="F64", data_offsets=[0, doubles.nbytes])
    (tmp_path / "file").write_bytes(sealed(header, doubles.tobytes()))
    loaded = Parameters.load(tmp_path / "file")
    np.testing.assert_array_equal(loaded["table"], doubles.astype(np.float32))
    assert loaded.__param_conf__["table"].learning_rate == 0.5


SAVE_TWO = """
import resource, signal, sys
import sampan
parameters = sampan.parameters.Parameters.load(sys.argv[1])
(name,) = parameters.names()
parameters[name] = parameters[name] * 2
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
try:
    parameters.save(sys.argv[1])
except OSError as error:
    sys.exit(error.errno if error.filename == sys.argv[1] else 1)
"""


@pytest.mark.parametrize(
    ("reaction", "status", "files"), [("SIG_DFL", -signal.SIGXFSZ, 2), ("SIG_IGN", errno.EFBIG, 1)]
)
def test_a_save_that_dies_or_runs_out_of_room_leaves_the_old_file(
    reaction, status, files, tmp_path
):
    """Fault D2. A limit on files' sizes kills the writer partway, or else fails its write."""
    model, path = line(), tmp_path / "file"
    model.parameters[model.name] = np.ones((1, 1))
    model.parameters.save(path)
    assert subprocess.call([sys.executable, "-c", SAVE_TWO, path, reaction]) == status
    assert Parameters.load(path)[model.name] == 1
    assert len(os.listdir(tmp_path)) == files


def test_saving_keeps_links_and_permissions(tmp_path):
    real, link = tmp_path / os.fsdecode(b"r\xe9al"), tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    bag().parameters.save(link)
    assert link.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o600
    assert values_of(Parameters.load(real)) == BAG


@pytest.mark.parametrize("kind", ["onnx", "merged"])
def test_exports_keep_links_permissions_and_pipes(kind, tmp_path):
    model = bag()
    export = {
        "onnx": paddle.Model(model.scores, model.parameters).export_onnx,
        "merged": lambda path: merge_v2_model(model.scores, VERSION_1 / "parameters.sampan", path),
    }[kind]
    real, link, pipe = (tmp_path / name for name in ("real", "link", "pipe"))
    real.touch(0o600)
    link.symlink_to(real)
    export(link)
    assert link.is_symlink()
    assert real.stat().st_size > 0
    assert real.stat().st_mode & 0o777 == 0o600
    os.mkfifo(pipe)
    with pytest.raises(ValueError, match="not a regular file"):
        export(pipe)
    assert pipe.is_fifo()


def test_a_writer_may_close_the_stream_that_it_is_given(tmp_path):
    with _files.replacing(str(tmp_path / "file")) as stream, io.TextIOWrapper(stream) as text:
        text.write("whole")
    assert (tmp_path / "file").read_text() == "whole"


def test_a_sound_file_given_to_the_wrong_reader_is_not_called_damaged(tmp_path):
    saved = VERSION_1 / "parameters.sampan"
    merge_v2_model(bag().scores, saved, tmp_path / "merged")
    for load in (paddle.Model.load, Parameters.load):
        with pytest.raises(paddle.FormatError, match="is a merged model"):
            load(tmp_path / "merged")
    with pytest.raises(paddle.FormatError, match=r"Parameters\.load"):
        Parameters.from_tar(io.BytesIO(saved.read_bytes()))


def test_paths_that_cannot_be_used(tmp_path):
    parameters = bag().parameters
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(FileNotFoundError, match="absent/file"):
        parameters.save(tmp_path / "absent" / "file")
    with pytest.raises(IsADirectoryError):
        parameters.save(tmp_path)
    with pytest.raises(ValueError, match="not a regular file"):
        parameters.save(tmp_path / "pipe")
    with pytest.raises(TypeError, match="expected the path"):
        parameters.save(io.BytesIO())
    with pytest.raises(FileNotFoundError):
        paddle.Model.load(tmp_path / "absent")
    with pytest.raises(IsADirectoryError):
        paddle.Model.load(tmp_path)
    assert os.listdir(tmp_path) == ["pipe"]


def test_a_name_that_the_format_reserves_is_refused(tmp_path):
    with pytest.raises(paddle.ModelError, match="'__metadata__' cannot be saved"):
        line(name="__metadata__").parameters.save(tmp_path / "file")
    assert not os.listdir(tmp_path)


def test_loaded_parameters_train_in_place(tmp_path):
    model = bag()
    model.parameters.save(tmp_path / "file")
    loaded = Parameters.load(tmp_path / "file")
    adam = paddle.optimizer.Adam()
    for parameters in (loaded, model.parameters):
        paddle.trainer.SGD(model.cost, parameters, adam).train(lambda: BATCHES)
    assert values_of(loaded) == values_of(model.parameters) != BAG


def archive():
    saved = io.BytesIO()
    bag().parameters.to_tar(saved)
    return saved.getvalue()


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lzma.compress])
def test_load_reads_archives(pack, tmp_path):
    data = pack(archive())
    (tmp_path / "file").write_bytes(data)
    assert values_of(Parameters.load(tmp_path / "file")) == BAG
    (tmp_path / "file").write_bytes(data[:520] if pack is bytes else data[:-4])
    with pytest.raises(paddle.FormatError, match=r"file.*cut short"):
        Parameters.load(tmp_path / "file")


def test_load_reads_folders(tmp_path):
    with pytest.raises(paddle.FormatError, match="holds no parameter files"):
        Parameters.load(tmp_path)
    with tarfile.open(fileobj=io.BytesIO(archive())) as members:
        for member in members:
            (tmp_path / member.name).write_bytes(members.extractfile(member).read())
    (tmp_path / "done").write_text("0.11.0")
    (tmp_path / "config.py").write_text("outputs(cost)\n" * 5)
    assert values_of(Parameters.load(tmp_path)) == BAG

    for settings in tmp_path.glob("*.protobuf"):
        settings.unlink()
    flat = Parameters.load(tmp_path)
    assert flat.get_shape("table") == (1, 10)
    with paddle.scope():
        assert paddle.Model(bag().summed, flat).predict([([1, 2],)]).tolist() == [[3, -3]]

    for name, size in [("table", 20), ("_scores.w0", 0)]:
        os.truncate(tmp_path / name, size)
        with pytest.raises(paddle.FormatError, match=name):
            Parameters.load(tmp_path)


@pytest.mark.parametrize("opener", [open, gzip.open])
def test_a_classic_archive_is_not_called_a_damaged_model(opener, tmp_path):
    scores = paddle.layer.fc(paddle.layer.data("x", paddle.data_type.dense_vector(2)), 1)
    with opener(tmp_path / "params", "wb") as file:
        paddle.parameters.create(scores).to_tar(file)
    with pytest.raises(paddle.FormatError, match=r"tar archive.*Parameters\.load.*Model\("):
        paddle.Model.load(tmp_path / "params")


def test_saving_warns_of_python_2_byte_strings_in_the_metadata(tmp_path):
    # Python 3 would find none of these words, and so take every word for an unknown one.
    model = paddle.Model.load(VERSION_1 / "model.sampan")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.metadata = {"好": 0, "📃📀": 1, "caf\udce9": 2}
        model.save(tmp_path / "model.sampan")
    model.metadata = {"好".encode().decode("ascii", "surrogateescape"): 0}
    with pytest.warns(UserWarning, match="byte strings.*decode"):
        model.save(tmp_path / "model.sampan")
