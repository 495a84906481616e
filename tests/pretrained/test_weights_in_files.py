"""Weights that stay in their file, as the hub's do, against those that are read at once."""

import gc
import os
import pickle

import numpy as np
import psutil
import pytest
from safetensors.numpy import save_file

import sampan
from sampan import _core
from sampan.pretrained import load
from sampan.pretrained._network import WORDS
from sampan.pretrained._source import Source
from tiny_encoders import KINDS, TEXTS, Tiny


@pytest.fixture
def load_cached(monkeypatch):
    """Loads a folder as if it were in the hub's cache."""

    def load_cached(folder, precision=None):
        with monkeypatch.context() as patch:
            patch.setattr(Source, "is_immutable", True)
            return load(folder, precision)

    return load_cached


def live_bytes():
    gc.collect()
    return _core.memory_statistics()["live_bytes"]


def write_over(path, kept):
    """Change a file in place, at a later time even on a coarse clock."""
    before, data = path.stat(), path.read_bytes()
    path.write_bytes(data[: round(kept * len(data))][::-1])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns + 10**9))


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "int8"])
@pytest.mark.parametrize("kind", KINDS)
def test_results_and_saved_files_have_the_same_bits(tmp_path, load_cached, kind, precision):
    folder = Tiny(tmp_path / "tiny", kind, "sequence").folder
    whole, cached = load(folder, precision), load_cached(folder, precision)
    for method in ("score", "embed"):
        assert np.array_equal(getattr(cached, method)(TEXTS), getattr(whole, method)(TEXTS))
    cached.save(tmp_path / "saved")
    pickled = pickle.dumps(load_cached(folder, precision))
    for encoder in (cached, load(tmp_path / "saved"), pickle.loads(pickled)):
        assert np.array_equal(encoder.score(TEXTS), whole.score(TEXTS))


def test_neither_the_word_table_nor_the_unpacked_matrices_are_held(tiny, load_cached):
    held = []
    for loader in (load, load_cached):
        before = live_bytes()
        encoder = loader(tiny.folder)
        encoder.embed(TEXTS)
        held.append(live_bytes() - before)
        del encoder
    matrices = [v for name, v in tiny.tensors.items() if v.ndim == 2 and ".layer." in name]
    assert held[0] - held[1] >= sum(one.nbytes for one in [*matrices, tiny.tensors[WORDS]])


def test_every_float16_is_read_exactly(tmp_path):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    (tmp_path / "halves").write_bytes(b"odd" + halves.tobytes())
    file, values = _core.OpenFile(bytes(tmp_path / "halves")), _core.ParameterSet(0)
    values.declare("w", [2**16])
    for rows, transposed in [(1, False), (512, True)]:
        _core.set_in_file(values, "w", file, 3, _core.ItemType.F16, rows, 2**16 // rows, transposed)
        found, expected = values.value("w").view(), halves.reshape(rows, -1).T.ravel()
        np.testing.assert_array_equal(found, expected)
        assert np.array_equal(np.signbit(found), np.signbit(expected))


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_rows_of_other_types(tiny, load_cached, dtype):
    tensors = {name: value.astype(dtype) for name, value in tiny.tensors.items()}
    save_file(tensors, tiny.folder / "model.safetensors")
    assert np.array_equal(load_cached(tiny.folder).embed(TEXTS), load(tiny.folder).embed(TEXTS))


def test_the_file_may_be_removed_and_is_closed_with_the_encoder(tiny, load_cached):
    expected, before = load(tiny.folder).embed(TEXTS), psutil.Process().num_fds()
    encoder = load_cached(tiny.folder)
    (tiny.folder / "model.safetensors").unlink()
    assert np.array_equal(encoder.embed(TEXTS), expected)
    del encoder
    gc.collect()
    assert psutil.Process().num_fds() <= before


@pytest.mark.parametrize("kept", [0, 0.5, 1])
@pytest.mark.parametrize("has_run", [False, True])
def test_a_file_that_is_written_over_is_refused(tiny, load_cached, kept, has_run):
    encoder = load_cached(tiny.folder)
    if has_run:
        encoder.embed(TEXTS)
    write_over(tiny.folder / "model.safetensors", kept)
    for use in (lambda: encoder.embed(TEXTS), lambda: encoder.save(tiny.folder / "saved")):
        with pytest.raises(sampan.FormatError, match=r"model\.safetensors' was overwritten"):
            use()
    assert not (tiny.folder / "saved").exists()


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_a_folder_may_be_written_over(tiny, precision):
    expected, encoder = load(tiny.folder, precision).embed(TEXTS), load(tiny.folder, precision)
    write_over(tiny.folder / "model.safetensors", 1)
    assert np.array_equal(encoder.embed(TEXTS), expected)
