"""A step of fine-tuning has the gradients that transformers gives.

`make test-torch` runs this, with SAMPAN_TORCH_PYTHON naming a Python that has transformers.
"""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import sampan
from sampan import activation, data_type, layer
from sampan.attr import Param
from sampan.tasks._labels import Targets
from tiny_encoders import KINDS, Tiny, head_names, write_json

PYTHON = os.environ.get("SAMPAN_TORCH_PYTHON")
TEXTS = ["the boat", "", "The good CAFÉ, on the river!", "red rice " * 15]
LABELS = [2, 0, 1, 2]

pytestmark = [
    pytest.mark.torch,
    pytest.mark.skipif(not PYTHON, reason="SAMPAN_TORCH_PYTHON is not set"),
]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    models = {kind: Tiny(root / kind, kind, "sequence", labels="abc") for kind in KINDS}
    for kind in KINDS:
        write_json(root / kind / "batch.json", {"texts": TEXTS, "labels": LABELS})
    command = [PYTHON, "-I", Path(__file__).with_name("torch_gradients.py"), root]
    subprocess.run(command, check=True, env={**os.environ, "HF_HUB_OFFLINE": "1"})
    return models


@pytest.mark.parametrize("kind", KINDS)
def test_gradients(models, kind):
    tiny, targets = models[kind], Targets("", LABELS, None)
    encoder, expected = sampan.pretrained.load(tiny.folder), np.load(tiny.folder / "results.npz")
    ids = encoder.tokenize(TEXTS)
    np.testing.assert_array_equal(ids.values, expected["ids"])

    tokens = layer.data("ids", data_type.integer_value_sequence(encoder.vocabulary_size))
    pooled = encoder.layer(tokens, pooled=True, dropout=False, sparse_update=True)
    weight, bias = (f"{head_names(kind)[1]}.{part}" for part in ("weight", "bias"))
    attrs = (
        Param(f"encoder.{weight}", initializer=lambda _: tiny.tensors[weight].T),
        Param(f"encoder.{bias}", initializer=lambda _: tiny.tensors[bias][None]),
    )
    cost = targets.cost(layer.fc(pooled, 3, activation.Linear(), None, *attrs))
    parameters, found = sampan.parameters.create(cost), {}

    def record(event):
        if isinstance(event, sampan.event.EndForwardBackward):
            found.update({name: parameters.get_grad(name) for name in parameters})

    trainer = sampan.trainer.SGD(cost, parameters, sampan.optimizer.AdamW())
    trainer.train(lambda: [{"ids": ids, "targets": targets.column(np.arange(4))}], 1, record)
    assert found.keys() == {f"encoder.{name}" for name in expected if name != "ids"}
    for name, gradient in found.items():
        wanted = expected[name.removeprefix("encoder.")]
        wanted = wanted if "embeddings" in name or "relative" in name else wanted.T
        np.testing.assert_allclose(gradient, wanted.ravel(), rtol=1e-3, atol=1e-5, err_msg=name)
