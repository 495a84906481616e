"""Verify a model, a checkpoint or saved parameters, and show what it holds."""

import argparse
import json
import math
import os
import reprlib

from sampan import _core
from sampan._base import files
from sampan._errors import ArgumentValueError
from sampan._formats import model_file
from sampan._graph import display
from sampan.parameters import Parameters
from sampan.topology import Topology

__all__: list[str] = []

_ELEMENTS = ("dense_vector", "sparse_binary_vector", "sparse_float_vector", "integer_value")
_LEVELS = ("", "_sequence", "_sub_sequence")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options of `sampan inspect`."""
    parser.add_argument(
        "model", metavar="MODEL", help="any of Sampan's files, a classic archive or a model folder"
    )
    parser.add_argument(
        "--diagram", metavar="FILE", help="also draw the network, into a .svg, .png, .pdf or .dot"
    )


def run(options: argparse.Namespace) -> None:
    """Print the network if the file has one, and otherwise its parameters."""
    path = options.model
    files.check_not_input(options.diagram or "", path)
    is_ours = os.path.isfile(path) and model_file.starts_as_safetensors(path)
    file = model_file.read(path) if is_ours else None
    if file is not None and file.kind != _core.FileKind.parameters:
        with model_file.interpreting(f"the file {path!r}"):
            description = model_file.description_of(file)
            lines = [f"{path}: {model_file.KIND_NAMES[file.kind]}", *_facts(file)]
            table = display.summary(description)
        print(*map(display.printable, lines), "", table, sep="\n")
        if options.diagram:
            display.draw(description, options.diagram)
        return
    del file
    parameters = Parameters.load(path)
    if options.diagram:
        raise ArgumentValueError(f"{path}: holds only parameters, and no network to draw")
    shapes = {name: parameters.get_shape(name) for name in parameters}
    rows = [(name, shape, f"{math.prod(shape):,}") for name, shape in shapes.items()]
    total = display.parameter_count([*map(math.prod, shapes.values())])
    print(display.table([("parameter", "shape", "numbers"), *rows], (2,), total))


def _facts(file: _core.ModelFile) -> list[str]:
    topology = Topology._load(file.description)
    lines = [
        f"input {name}: {_ELEMENTS[kind.type]}{_LEVELS[kind.seq_type]}({kind.dim})"
        for name, kind in topology.data_type()
    ]
    lines += [f"output {name}" for name in topology.proto().output_layer_names]
    if training := json.loads(file.training):
        lines.append(f"optimizer {training['optimizer']}, {training.get('pass', 0)} passes done")
    metadata = json.loads(file.metadata)
    for key, value in metadata.items() if isinstance(metadata, dict) else [("", metadata)]:
        if value is not None:
            count = f" ({len(value):,} items)" if isinstance(value, list | dict) else ""
            lines.append(f"{f'metadata {key}'.strip()}: {reprlib.repr(value)}{count}")
    return lines
