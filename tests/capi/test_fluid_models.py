"""A converted Fluid model runs in the C library."""

from pathlib import Path

import numpy as np

import sampan
from capi.client import Input, Machine, Vector
from sampan.cli import main

SAVED = Path(__file__).parents[1] / "fluid" / "expected" / "files" / "t1_model_text"


def test_it_gives_what_python_does(tmp_path):
    path = tmp_path / "model.sampan"
    assert main(["convert", str(SAVED), "--output", str(path)]) == 0
    expected = sampan.Model.load(path).predict([([1, 2, 3],), ([4],)])
    found = Machine.from_file(path).forward(Input(Vector.of(np.array([1, 2, 3, 4])), [[0, 3, 4]]))
    np.testing.assert_array_equal(found.value(), expected[0])
