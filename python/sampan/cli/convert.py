"""Make a Sampan model file of a Fluid inference model, or of a v1 config and one pass's folder.

The file serves Python's Model, the C library, the ONNX export and `sampan serve`. A Fluid model
must have no While, Switch or beam search.
"""

import argparse
import glob
import os
from pathlib import Path

from sampan import data_type
from sampan._base import files
from sampan._errors import ArgumentValueError
from sampan._formats.model_file import FLUID_PROGRAM
from sampan._model import Model
from sampan.cli import _output
from sampan.cli._classic import run_user_code

_TYPES = [
    element + level
    for element in ("dense_vector", "sparse_binary_vector", "sparse_float_vector", "integer_value")
    for level in ("", "_sequence", "_sub_sequence")
]


def _shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sizes = text.rpartition("=")
    if not (name and all(x.strip().isdecimal() and int(x) > 0 for x in sizes.split(","))):
        raise argparse.ArgumentTypeError(f"{text!r} must be like pixel=1,48,512")
    return name, tuple(map(int, sizes.split(",")))


def _type(text: str) -> tuple[str, data_type.InputType]:
    name, _, kind = text.rpartition("=")
    if not name or kind not in _TYPES:
        raise argparse.ArgumentTypeError(
            f"{text!r} must be like words=integer_value_sequence, with one of {', '.join(_TYPES)}"
        )
    return name, getattr(data_type, kind)(1)  # the size is the data layer's


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument(
        "folder", help="a folder that save_inference_model wrote, or with --config a pass's folder"
    )
    parser.add_argument(
        "--output", type=Path, required=True, metavar="MODEL", help="the file to write"
    )
    _output.add_force(parser)
    fluid = parser.add_argument_group("for a Fluid model")
    fluid.add_argument(
        "--model-filename", metavar="NAME", help="the program's file (default __model__)"
    )
    fluid.add_argument(
        "--params-filename", metavar="NAME", help="the file of all parameters, if they are in one"
    )
    fluid.add_argument(
        "--shape",
        type=_shape,
        action="append",
        default=[],
        metavar="FEED=SIZES",
        help="the shape of one row of a feed, such as pixel=1,48,512; by default the declared one",
    )
    v1 = parser.add_argument_group("for a v1 config")
    v1.add_argument("--config", metavar="FILE", help="the config, which is run")
    v1.add_argument("--config-args", metavar="K=V,...", help="the config's arguments")
    v1.add_argument(
        "--layer",
        action="append",
        default=[],
        metavar="NAME",
        help="an output of the model; by default those of the config, which must not be costs",
    )
    v1.add_argument(
        "--type",
        type=_type,
        action="append",
        default=[],
        metavar="INPUT=TYPE",
        help="a data layer's type, such as words=integer_value_sequence; by default the provider's",
    )


def run(options: argparse.Namespace) -> int | None:
    """Write the model."""
    folder = files.path_name("convert", options.folder)
    if options.config:
        _refuse(options, ["model_filename", "params_filename", "shape"], "is for Fluid models")
        return run_user_code(lambda: _from_config(folder, options))
    _refuse(options, ["config_args", "layer", "type"], "needs --config")
    _from_fluid(folder, options)
    return None


def _refuse(options: argparse.Namespace, names: list[str], reason: str) -> None:
    for name in filter(vars(options).get, names):
        raise ArgumentValueError(f"--{name.replace('_', '-')} {reason}")


def _from_config(folder: str, options: argparse.Namespace) -> None:
    from sampan.legacy._jobs.conversion import converted
    from sampan.legacy.trainer.config_parser import parse_config

    config = parse_config(options.config, options.config_args)
    model = converted(config, folder, options.layer, dict(options.type))
    _write(model, folder, options, *config.config_files)


def _from_fluid(folder: str, options: argparse.Namespace) -> None:
    from sampan.legacy.fluid._files.conversion import converted

    if not options.model_filename:
        _require_program(folder)
    model = converted(folder, options.model_filename, options.params_filename, dict(options.shape))
    names = [options.model_filename or FLUID_PROGRAM, options.params_filename]
    _write(model, folder, options, *(os.path.join(folder, name) for name in names if name))


def _write(model: Model, folder: str, options: argparse.Namespace, *inputs: str) -> None:
    values = (os.path.join(folder, name) for name in model.parameters)
    _output.require_free(options, folder, *inputs, *values)
    model.save(options.output)
    print(f"Wrote {options.output}")


def _require_program(folder: str) -> None:
    if os.path.isfile(folder):
        parent, name = os.path.split(folder)
        advice = (
            f"Give {parent or os.curdir!r}"
            if name == FLUID_PROGRAM
            else "For a v2 archive, save Model(output_layer, parameters) from its program"
        )
        raise ArgumentValueError(
            f"{folder!r} is a file, but must be the folder that Fluid's save_inference_model "
            f"wrote. {advice}"
        )
    os.stat(folder)  # its error names a folder that does not exist
    if os.path.lexists(os.path.join(folder, FLUID_PROGRAM)):
        return
    if nested := glob.glob(os.path.join(glob.escape(folder), "*", FLUID_PROGRAM)):
        advice = f"the folder {os.path.dirname(min(nested))!r} has one"
    else:
        advice = (
            "if the program is there, name its file with --model-filename. save_inference_model "
            "writes a program, but save_params and save_persistables do not. A folder that "
            "`sampan train` wrote needs --config"
        )
    raise ArgumentValueError(f"the folder {folder!r} has no {FLUID_PROGRAM}; {advice}")
