"""Files in the double build. tests/model/test_files.py has the other direction."""

import json

import numpy as np
import pytest

import sampan
from file_layout import VERSION_1, VERSION_2


def test_floats_are_read_and_doubles_are_kept(tmp_path):
    parameters = sampan.parameters.Parameters.load(VERSION_1 / "model.sampan")
    assert parameters["_scores.w0"].tolist() == np.float32([[0.1, -0.1], [-0.2, 0.2]]).tolist()
    parameters["_scores.wbias"] = np.array([[0.1, 1e-300]])
    parameters.save(tmp_path / "file")
    loaded = sampan.parameters.Parameters.load(tmp_path / "file")
    assert loaded["_scores.wbias"].tolist() == [[0.1, 1e-300]]


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_short_weights_are_read(precision):
    recorded = json.loads((VERSION_2 / "predictions.json").read_text())
    model = sampan.Model.load(VERSION_2 / f"{precision}.sampan")
    found = model.predict([(words,) for words in recorded["words"]])
    np.testing.assert_allclose(found, recorded[precision], atol=1e-5)
