"""The example that loads published weights. SAMPAN_RESNET names a folder with the real ones."""

import argparse
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

import sampan as paddle
from example_modules import example

resnet = example("pretrained_resnet")
WEIGHTS, TORCH = os.environ.get("SAMPAN_RESNET"), os.environ.get("SAMPAN_TORCH_PYTHON")
DATA = Path(os.environ.get("SAMPAN_DATA", Path(__file__).parents[2] / "data"))
# ImageNet classes, any of which may be among the best five.
PHOTOS = {
    "chelsea": {281, 282, 285},
    "coffee": {967, 968},
    "grace_hopper": {652},
    "rocket": {657, 744},
    "china": {698, 663, 832},
}
real_weights = pytest.mark.skipif(not WEIGHTS, reason="SAMPAN_RESNET is not set")


def test_it_ranks_classes_and_saves_features(tmp_path, capsys):
    names = {"0": "ant, emmet", "1": "bee", "2": "cow"}
    config = {"embedding_size": 4, "hidden_sizes": [8, 16], "depths": [2, 1], "id2label": names}
    shapes = paddle.parameters.create(list(resnet.network(config)))
    weights = {name: np.full(shapes.get_shape(name), 0.1, np.float32) for name in shapes.names()}
    weights["classifier.1.weight"] *= np.float32([[2], [3], [1]])
    save_file(weights, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(config))
    Image.new("RGB", (40, 30), "white").save(tmp_path / "white.png")

    features = tmp_path / "features.npy"
    resnet.main(
        argparse.Namespace(photos=[tmp_path / "white.png"], weights=tmp_path, features=features)
    )
    assert capsys.readouterr().out.endswith(": 1 bee, 0 ant, 2 cow\n")
    assert np.load(features).shape == (1, 16)


def real_logits(paths):
    photos = np.stack([resnet.prepare(path) for path in paths])
    return photos, resnet.load(Path(WEIGHTS)).predict([(photo,) for photo in photos])[0]


@pytest.mark.real_data
@real_weights
@pytest.mark.skipif(not (DATA / "photos").is_dir(), reason="SAMPAN_DATA has no photos")
def test_photos_get_their_classes():
    _, logits = real_logits(DATA / "photos" / f"{name}.jpg" for name in PHOTOS)
    for row, expected in zip(logits, PHOTOS.values(), strict=True):
        assert expected & set(np.argsort(-row)[:5].tolist())


@pytest.mark.torch
@real_weights
@pytest.mark.skipif(not TORCH, reason="set SAMPAN_TORCH_PYTHON to a Python with PyTorch")
def test_logits_equal_those_of_pytorch(tmp_path):
    paths = {side: tmp_path / f"{side}.png" for side in (4, 16, 64, 256)}
    for side, path in paths.items():
        pixels = np.random.default_rng(side).integers(256, size=(side, side, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(path)
    photos, logits = real_logits(paths.values())
    np.savez(tmp_path / "inputs.npz", photos=photos, **load_file(f"{WEIGHTS}/model.safetensors"))
    subprocess.run([TORCH, Path(__file__).with_name("torch_resnet.py"), tmp_path], check=True)
    difference = np.abs(logits - np.load(tmp_path / "logits.npy")).max()
    print(f"largest difference: {difference:.1e}")
    assert difference < 1e-3
