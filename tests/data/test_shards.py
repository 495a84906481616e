"""Dividing a data set into files, and reading it back."""

import collections
import fractions
import glob
import json
import pickle

import numpy as np
import pyarrow as pa
import pytest

from file_layout import VERSION_1
from sampan._errors import DataError, FormatError
from sampan._formats import shards
from sampan.dataset import common
from sampan.reader.creator import recordio

ORDINARY = [
    (1, -0.0, float("nan"), True, None, 2**80, "caf\xe9\udc80", b"\0\xff"),
    [[1, 2], [], [(3, 0.5)], {"tuple": [1], 2: {3}}],
    (np.arange(6, dtype=">i2").reshape(2, 3).T, np.zeros((0, 4), np.float32), np.array(1.5)),
    (np.float32(0.1), np.int64(7), np.bool_(True), np.array(["a", "bc"])),
    "bare",
]


@pytest.mark.parametrize("sample", ORDINARY)
def test_ordinary_samples_come_back_exactly_without_pickle(tmp_path, sample):
    common.convert(tmp_path, lambda: [sample], 5, "part")
    (loaded,) = recordio(tmp_path / "part-*")()
    assert repr(loaded) == repr(sample)


def test_other_samples_are_pickled_or_refused(tmp_path):
    sample = (fractions.Fraction(1, 3), 1)
    common.convert(tmp_path, lambda: [sample], 5, "part")
    assert list(recordio(tmp_path / "part-*", allow_pickle=True)()) == [sample]
    with pytest.raises(FormatError, match=r"part-00000: holds a pickled value.*allow_pickle=True"):
        list(recordio(tmp_path / "part-*")())
    with pytest.raises(DataError, match="cannot be stored"):
        common.convert(tmp_path, lambda: [lambda: 0], 5, "other")
    assert [path.name for path in tmp_path.iterdir()] == ["part-00000"]


def test_convert_divides_shuffles_and_chunks(tmp_path):
    common.convert(tmp_path / "new", lambda: range(501), 250, "n")
    paths = sorted(map(str, (tmp_path / "new").iterdir()))
    parts = [list(recordio(path)()) for path in paths]
    assert [sorted(part) for part in parts] == [list(range(251)), list(range(251, 501)), []]
    assert parts[0] != sorted(parts[0])
    assert [shards.count_chunks(path) for path in paths] == [3, 3, 0]
    assert len(list(shards.read(paths[0], [2]))) == 51
    assert list(recordio(",".join(paths))()) == list(recordio(paths)()) == parts[0] + parts[1]
    assert pa.ipc.open_file(paths[0]).read_all().num_rows == 251


@pytest.fixture(params=["convert", "split"])
def stored(request, tmp_path):
    """A function that writes a reader's samples, and the reader of what is in the folder."""
    folder = tmp_path / "100% [new]"
    folder.mkdir()
    everything = f"{glob.escape(str(folder))}/t-*"
    if request.param == "convert":
        return folder, lambda x: common.convert(folder, x, 10, "t"), recordio([everything])
    pattern = str(folder).replace("%", "%%") + "/t-%05d"
    read = common.cluster_files_reader(everything, 1, 0)
    return folder, lambda x: common.split(x, 10, pattern), read


def test_a_data_set_written_again_replaces_all_of_the_old_one(stored):
    folder, write, read = stored
    (folder / "notes").touch()
    write(lambda: range(100))
    write(lambda: (x for x in read() if x % 5 == 0))  # from the files that it replaces
    assert sorted(read()) == list(range(0, 100, 5))
    assert sorted(path.name for path in folder.iterdir()) == ["notes", "t-00000", "t-00001"]


def test_a_failure_leaves_the_old_data_set(stored):
    folder, write, read = stored
    write(lambda: range(50))
    names = set(folder.iterdir())
    with pytest.raises(ZeroDivisionError):
        write(lambda: (1 / (30 - x) for x in range(50)))
    assert (sorted(read()), set(folder.iterdir())) == (list(range(50)), names)


def test_a_numbered_file_of_unknown_origin_is_neither_deleted_nor_left_to_be_read(stored):
    folder, write, _ = stored
    (folder / "t-02017").touch()
    with pytest.raises(ValueError, match="t-02017 would be read with the new files"):
        write(lambda: range(20))
    assert [path.name for path in folder.iterdir()] == ["t-02017"]


def test_the_files_of_split_run_code_only_if_allowed(tmp_path):
    third = fractions.Fraction(1, 3)
    common.split(lambda: [third], 5, f"{tmp_path}/%d")
    with pytest.raises(FormatError, match=r"Fraction, which could run code.*allow_pickle=True"):
        list(common.cluster_files_reader(tmp_path / "*", 1, 0)())
    assert list(common.cluster_files_reader(tmp_path / "*", 1, 0, allow_pickle=True)()) == [third]


def test_damage_never_gives_other_samples(tmp_path):
    common.convert(tmp_path, lambda: [(1, "a"), (2, "b")], 5, "part")
    path = tmp_path / "part-00000"
    data, records = path.read_bytes(), list(shards.read(str(path)))
    refused = 0
    for position in range(len(data)):
        path.write_bytes(data[:position] + bytes([data[position] ^ 0x11]) + data[position + 1 :])
        try:
            assert list(shards.read(str(path))) == records
        except FormatError:
            refused += 1
    assert refused > sum(map(len, records))
    for content in (b"", data[:-1], b"\4\3\2\1" * 9):
        path.write_bytes(content)
        with pytest.raises(FormatError, match="part-00000"):
            list(recordio(path)())


def test_a_glob_must_match(tmp_path):
    with pytest.raises(FileNotFoundError, match="none-"):
        list(recordio(tmp_path / "none-*")())


def test_split_and_each_trainers_share(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    common.split(lambda: range(10), 4)
    parts = [pickle.loads(path.read_bytes()) for path in sorted(tmp_path.iterdir())]
    assert parts == [[0, 1, 2, 3, 4], [5, 6, 7, 8], [9]]
    assert list(common.cluster_files_reader("*.pickle", 2, 0)()) == [0, 1, 2, 3, 4, 9]

    common.split(lambda: range(3), 2, "%d.json", lambda x, f: f.write(json.dumps(x).encode()))
    assert list(common.cluster_files_reader("*.json", 1, 0, json.load)()) == [0, 1, 2]
    assert not (tmp_path / "1.json").exists()
    with pytest.raises(TypeError, match="dumper"):
        common.split(list, 2, dumper=None)
    with pytest.raises(ValueError, match="trainer_id must be below 2"):
        common.cluster_files_reader("*", 2, 2)


def test_shards_of_version_1():
    folder = VERSION_1 / "shards"
    plain = [(np.arange(3, dtype=np.float32) + i, [i, "é"], {"id": b"\xff"}) for i in range(3)]
    assert repr(sorted(recordio(folder / "plain-*")(), key=lambda x: x[1])) == repr(plain)
    assert repr(list(common.cluster_files_reader(folder / "split-*", 1, 0)())) == repr(plain)
    ragged = np.array([[1], [2, 3]], object)
    containers = (collections.OrderedDict(a=np.arange(2)), range(3), ragged, 1j)
    assert repr(list(recordio(folder / "containers-*")())) == repr([containers])
    objects = recordio(folder / "objects-*", allow_pickle=True)
    assert list(objects()) == [(fractions.Fraction(1, 3), 1)]


@pytest.mark.parametrize("array", [["(f8,", [1], 0, 8], ["<f8", [10**30], 0, 8]])
def test_a_record_whose_array_has_no_type_or_shape(tmp_path, array):
    outline, path = json.dumps({"array": array}).encode(), str(tmp_path / "shard")
    shards.write(path, [len(outline).to_bytes(8, "little") + outline + bytes(8)])
    with pytest.raises(FormatError, match="a record is not a sample"):
        list(recordio(path)())
