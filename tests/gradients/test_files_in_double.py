"""Files in the double build. tests/model/test_files.py has the other direction."""

from pathlib import Path

import numpy as np

import sampan

VERSION_1 = Path(__file__).parents[1] / "files" / "version_1"


def test_floats_are_read_and_doubles_are_kept(tmp_path):
    parameters = sampan.parameters.Parameters.load(VERSION_1 / "model.sampan")
    assert parameters["_scores.w0"].tolist() == np.float32([[0.1, -0.1], [-0.2, 0.2]]).tolist()
    parameters["_scores.wbias"] = np.array([[0.1, 1e-300]])
    parameters.save(tmp_path / "file")
    loaded = sampan.parameters.Parameters.load(tmp_path / "file")
    assert loaded["_scores.wbias"].tolist() == [[0.1, 1e-300]]
