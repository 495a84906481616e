"""Make a Sampan model file of a Fluid inference model that has no While, Switch or beam search.

The file serves Python's Model, the C library, the ONNX export and `sampan serve`.
"""

import argparse
import os

from sampan._base import files
from sampan.legacy.fluid._files.conversion import converted


def _shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sizes = text.rpartition("=")
    if not (name and all(x.strip().isdecimal() and int(x) > 0 for x in sizes.split(","))):
        raise argparse.ArgumentTypeError(f"{text!r} must be like pixel=1,48,512")
    return name, tuple(map(int, sizes.split(",")))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument("folder", help="a folder that save_inference_model wrote")
    parser.add_argument("--output", required=True, metavar="MODEL", help="the file to write")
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
    model = converted(folder, options.model_filename, options.params_filename, dict(options.shape))
    output = files.path_name("convert", options.output)
    inputs = [options.model_filename or "__model__", options.params_filename, *model.parameters]
    files.check_not_input(output, *(os.path.join(folder, name) for name in inputs if name))
    model.save(output)
    print(f"Wrote {output}")
