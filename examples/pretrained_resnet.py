"""Classify photos, and extract their features, with the published microsoft/resnet-50 weights.

It needs the packages Pillow and safetensors, and huggingface_hub to download the weights.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

import _common
import sampan as paddle
from sampan import activation, layer

SIDE, SHORT_SIDE = 224, 256
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def conv_bn(x, name, filters, side, stride=1, relu=True):
    """Each parameter has its name in the published file."""
    conv, norm = f"{name}.convolution", f"{name}.normalization"
    options = {"stride": stride, "padding": side // 2, "bias_attr": False}
    weights = paddle.attr.Param(f"{conv}.weight")
    x = layer.img_conv(x, side, filters, act=activation.Linear(), param_attr=weights, **options)
    return layer.batch_norm(
        x,
        act=activation.Relu() if relu else activation.Linear(),
        param_attr=paddle.attr.Param(f"{norm}.weight"),
        bias_attr=paddle.attr.Param(f"{norm}.bias"),
        mean_var_names=[f"{norm}.running_mean", f"{norm}.running_var"],
    )


def bottleneck(x, name, filters, stride):
    shortcut = x
    if stride > 1 or x.num_filters != filters:
        shortcut = conv_bn(x, f"{name}.shortcut", filters, 1, stride, relu=False)
    x = conv_bn(x, f"{name}.layer.0", filters // 4, 1)
    x = conv_bn(x, f"{name}.layer.1", filters // 4, 3, stride)
    x = conv_bn(x, f"{name}.layer.2", filters, 1, relu=False)
    return layer.addto([x, shortcut], act=activation.Relu())


def network(config):
    """Return the logits and the pooled features."""
    x = layer.data("photo", paddle.data_type.dense_vector(3 * SIDE**2), height=SIDE, width=SIDE)
    x = conv_bn(x, "resnet.embedder.embedder", config["embedding_size"], 7, 2)
    x = layer.img_pool(x, 3, stride=2, padding=1, ceil_mode=False)
    for stage, filters in enumerate(config["hidden_sizes"]):
        for block in range(config["depths"][stage]):
            name = f"resnet.encoder.stages.{stage}.layers.{block}"
            x = bottleneck(x, name, filters, 2 if stage and not block else 1)
    features = layer.img_pool(x, x.height, pool_type=paddle.pooling.Avg())
    weights, bias = (paddle.attr.Param(f"classifier.1.{name}") for name in ("weight", "bias"))
    head = layer.trans_full_matrix_projection(features, param_attr=weights)
    return layer.mixed(len(config["id2label"]), head, bias_attr=bias), features


def load(folder):
    """Return a model of logits and features, with the classes' names as its metadata."""
    try:
        config = json.loads((folder / "config.json").read_bytes())
        published = load_file(folder / "model.safetensors")
        outputs = list(network(config))
        parameters = paddle.parameters.create(outputs)
        for name in parameters.names():
            parameters.set(name, published[name].reshape(parameters.get_shape(name)))
    except (KeyError, ValueError, SafetensorError) as error:
        raise paddle.FormatError(f"{folder} does not hold a bottleneck ResNet: {error!r}") from None
    return paddle.Model(outputs, parameters, config["id2label"])


def prepare(path):
    photo = paddle.image.resize_short(paddle.image.load_image(path), SHORT_SIDE)
    rgb = paddle.image.center_crop(photo, SIDE)[:, :, ::-1]  # the classic API loads BGR
    return paddle.image.to_chw((rgb / 255 - MEAN) / DEVIATION).astype(np.float32)


def download(folder=None):
    from huggingface_hub import snapshot_download

    files = ["config.json", "model.safetensors"]
    return Path(snapshot_download("microsoft/resnet-50", allow_patterns=files, local_dir=folder))


def main(options):
    model = load(options.weights or download())
    logits, features = model.predict([(prepare(path),) for path in options.photos])
    for path, row in zip(options.photos, logits, strict=True):
        best = (f"{i} {model.metadata[str(i)].split(',')[0]}" for i in np.argsort(-row)[:5])
        print(f"{path}: {', '.join(best)}")
    if options.features:
        np.save(options.features, features)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="+", type=Path)
    parser.add_argument("--weights", type=Path, help="a folder; default: download them")
    parser.add_argument("--features", type=_common.new_file, help="a .npy file, a row a photo")
    try:
        main(parser.parse_args())
    except (paddle.Error, OSError) as error:
        sys.exit(f"{parser.prog}: {error}")
