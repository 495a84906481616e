"""A saved encoder runs in the C library, given ids."""

import json

import numpy as np
import pytest

import sampan
from capi.client import Input, Machine, Vector
from tiny_encoders import KINDS, TEXTS, Tiny


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "int8"])
@pytest.mark.parametrize("head", [None, "sequence"])
@pytest.mark.parametrize("kind", KINDS)
def test_it_gives_what_python_does(tmp_path, kind, head, precision):
    encoder = sampan.pretrained.load(Tiny(tmp_path / "model", kind, head).folder, precision)
    encoder.save(tmp_path / "file")
    machine, ids = Machine.from_file(tmp_path / "file"), encoder.tokenize(TEXTS)
    columns = {"ids": ids.values, "segments": np.zeros_like(ids.values)}
    inputs = [Input(Vector.of(columns[name]), ids.offsets) for name in machine.names("input")]
    assert len(inputs) == 1 + ((kind, head) == ("bert", "sequence"))
    expected = encoder.score(TEXTS) if head else encoder.embed(TEXTS)
    np.testing.assert_array_equal(machine.forward(*inputs).value(), expected)
    vectors = machine.forward_layers(["embedding"], *inputs).value()
    np.testing.assert_array_equal(vectors, encoder.embed(TEXTS))
    assert "model" in json.loads(json.loads(machine.metadata())["encoder"]["tokenizer"]["json"])
