"""`load`: from a name, a folder or a file to an `Encoder`."""

import dataclasses
import os
import pathlib
import posixpath

import numpy as np

from sampan import _core
from sampan._base.checks import Checks
from sampan._base.files import Path, path_name
from sampan._errors import FormatError
from sampan._model import PRECISIONS, Model
from sampan._runtime.network import value_of
from sampan.pretrained._config import Config, read_config
from sampan.pretrained._encoder import Encoder
from sampan.pretrained._modules import read_pipeline
from sampan.pretrained._network import POOLING_WEIGHTS, PREFIX, inference_network
from sampan.pretrained._source import HubSource, Source, UnavailableError
from sampan.pretrained._tokenizer_files import TokenizerFiles
from sampan.pretrained._weights import PICKLE_ADVICE, Weights

_PICKLE_ENDINGS = (".bin", ".ckpt", ".pickle", ".pkl", ".pt", ".pth")


def load(
    name_or_folder: Path, precision: str | None = None, revision: str | None = None
) -> Encoder:
    """Return a BERT, DistilBERT, RoBERTa, XLM-RoBERTa or MPNet model.

    Args:
        name_or_folder: A name on the Hugging Face hub, a folder of such a model's files, or a file
            that `Encoder.save` wrote.
        precision: 'float32', 'bfloat16' or 'int8', for the weights of the matrix products. By
            default it is float32, or the precision in which the file was saved.
        revision: A branch, tag or commit on the hub. Without one, a model that is in the cache
            loads with no request; 'main' checks for a newer one.

    Raises:
        FormatError: The model is damaged, or needs something that is not supported.
        OSError: It cannot be found or fetched. The error is also a `sampan.Error`.
    """
    checks, name = Checks("pretrained.load"), path_name("pretrained.load", name_or_folder)
    if precision is not None:
        checks.choice("precision", precision, PRECISIONS)
    if revision is not None:
        checks.text("revision", revision)
    if not os.path.exists(name):
        if not isinstance(name_or_folder, str) or name.endswith(".sampan"):
            raise UnavailableError(f"cannot load {name!r}: there is no such file or folder")
        return _from_source(HubSource(name, revision), precision)
    if revision is not None:
        raise checks.error(f"revision is for names on the hub, but {name!r} is a local path")
    if os.path.isdir(name):
        return _from_source(Source(pathlib.Path(name), name), precision)
    return _from_file(name, precision)


def _from_file(name: str, precision: str | None) -> Encoder:
    try:
        model = Model.load(name, precision)
    except FormatError as error:
        if name.endswith(_PICKLE_ENDINGS):
            raise FormatError(f"cannot load {name!r}: it {PICKLE_ADVICE}") from error
        if os.path.exists(os.path.join(os.path.dirname(name), "config.json")):
            raise FormatError(f"{error}; for a model of the hub, give its folder") from error
        raise
    return Encoder._from_model(model, f"the file {name!r}")


def _from_source(source: Source, precision: str | None) -> Encoder:
    # The small files come first, so that a refusal costs no large download.
    pipeline = read_pipeline(source)
    file = posixpath.join(pipeline.folder, "config.json")
    given = source.json(file, required=True)
    config = read_config(source, file, given)
    if config.size % config.num_heads:
        raise source.error(f"{config.num_heads} heads cannot share a hidden size of {config.size}")
    if config.head and pipeline.prompt:
        raise source.error("it has a default prompt, which is not supported with a head")
    tokenizer = TokenizerFiles(source, pipeline, given).tokenizer(config)
    weights = Weights(source, pipeline.folder, config.family.prefix)
    config = dataclasses.replace(
        config,
        has_pooler=config.head == "sequence" or f"{config.family.pooler}.weight" in weights,
        reads_segments=config.head == "sequence" and config.num_segments > 1,
        modules=pipeline.modules,
    )
    model = _read_model(source, config, weights)
    if precision not in (None, "float32"):
        model = model.with_precision(str(precision))
    if not source.is_immutable:
        model._inference._values.leave_files()
    _core.release_cached_buffers()  # the weights as they were read
    return Encoder(model, config, tokenizer)


def _read_model(source: Source, config: Config, weights: Weights) -> Model:
    network, tensors = inference_network(config)
    values = _core.ParameterSet(0)
    values.declare_all(network.core)
    for name, tensor in tensors.items():
        parameter = f"{PREFIX}.{name}"
        if name == POOLING_WEIGHTS:
            values.set(parameter, value_of(np.arange(1, config.max_length + 1)))
        elif name.startswith("module."):
            _, number, own = name.split(".", 2)
            of_module = Weights(source, config.modules[int(number)]["path"])
            of_module.assign(own, tensor, values, parameter)
        else:
            weights.assign(name, tensor, values, parameter)
    return Model._over(network, values, None)
