"""usage: sampan merge_model --config_file=FILE --model_dir=FOLDER --model_file=FILE

Join a config's network and a model folder's values in one file, which the C library loads.
--config_args=k1=v1,k2=v2 gives the config its arguments."""

import math
import struct
import sys

from sampan._base import files
from sampan._formats import archive
from sampan._runtime import flags
from sampan.cli._classic import run_user_code
from sampan.legacy import _flag_syntax
from sampan.legacy._jobs import folders
from sampan.legacy._jobs.model import Model
from sampan.legacy.trainer.config_parser import parse_config

_REQUIRED = ("config_file", "model_dir", "model_file")


def main(arguments: list[str]) -> int | None:
    """Write the merged model."""
    if _flag_syntax.asks_for_help(arguments):
        print(__doc__)
        return 0
    given = _flag_syntax.split(arguments, {**flags.TYPES, **dict.fromkeys(_REQUIRED, str)})
    if not all(map(given.get, _REQUIRED)):
        print(__doc__, file=sys.stderr)
        return 2
    return run_user_code(lambda: _merge(given))


def _merge(given: dict[str, str]) -> None:
    files.check_not_input(given["model_file"], given["config_file"])
    config = parse_config(given["config_file"], given.get("config_args"))
    model = Model(config)
    values = model.fresh_values()
    folders.load(given["model_dir"], model.description, values)
    description = config.model_config.SerializeToString()
    with files.replacing(given["model_file"]) as file:
        file.write(struct.pack("<q", len(description)) + description)
        for record in model.description["parameters"]:
            archive.write_values(file, math.prod(record["dims"]), values.value(record["name"]).read)
