"""Make a Sampan model file of a Fluid inference model that has no While, Switch or beam search.

The file serves Python's Model, the C library, the ONNX export and `sampan serve`.
"""

import argparse
import glob
import os
from pathlib import Path

from sampan._base import files
from sampan._errors import ArgumentValueError
from sampan.cli import _output
from sampan.legacy.fluid._files.conversion import converted
from sampan.legacy.fluid._files.folders import MODEL_FILE


def _shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sizes = text.rpartition("=")
    if not (name and all(x.strip().isdecimal() and int(x) > 0 for x in sizes.split(","))):
        raise argparse.ArgumentTypeError(f"{text!r} must be like pixel=1,48,512")
    return name, tuple(map(int, sizes.split(",")))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument("folder", help="a folder that save_inference_model wrote")
    parser.add_argument(
        "--output", type=Path, required=True, metavar="MODEL", help="the file to write"
    )
    _output.add_force(parser)
    parser.add_argument(
        "--model-filename", metavar="NAME", help="the program's file (default __model__)"
    )
    parser.add_argument(
        "--params-filename", metavar="NAME", help="the file of all parameters, if they are in one"
    )
    parser.add_argument(
        "--shape",
        type=_shape,
        action="append",
        default=[],
        metavar="FEED=SIZES",
        help="the shape of one row of a feed, such as pixel=1,48,512; by default the declared one",
    )


def run(options: argparse.Namespace) -> None:
    """Write the model."""
    folder = files.path_name("convert", options.folder)
    if not options.model_filename:
        _require_program(folder)
    model = converted(folder, options.model_filename, options.params_filename, dict(options.shape))
    inputs = [options.model_filename or MODEL_FILE, options.params_filename, *model.parameters]
    _output.require_free(options, *(os.path.join(folder, name) for name in inputs if name))
    model.save(options.output)
    print(f"Wrote {options.output}")


def _require_program(folder: str) -> None:
    if os.path.isfile(folder):
        raise ArgumentValueError(
            f"{folder!r} is a file, but must be the folder that Fluid's save_inference_model "
            "wrote. For a v2 archive, save Model(output_layer, parameters) from its program"
        )
    os.stat(folder)  # its error names a folder that does not exist
    if os.path.lexists(os.path.join(folder, MODEL_FILE)):
        return
    if nested := glob.glob(os.path.join(glob.escape(folder), "*", MODEL_FILE)):
        advice = f"the folder {os.path.dirname(min(nested))!r} has one"
    else:
        advice = (
            "if the program is there, name its file with --model-filename. save_inference_model "
            "writes a program, but save_params and save_persistables do not"
        )
    raise ArgumentValueError(f"the folder {folder!r} has no {MODEL_FILE}; {advice}")
