"""Print what a config describes."""

import argparse
import contextlib
import sys
from collections.abc import Sequence

from sampan.legacy.trainer.config_parser import parse_config
from sampan.legacy.utils import _command

__all__ = ["main"]


def main(argv: Sequence[str]) -> None:
    """Run the command with these arguments."""
    parser = argparse.ArgumentParser(prog="sampan dump_config", description=__doc__)
    parser.add_argument("config", help="the config file")
    parser.add_argument("config_args", nargs="?", default="", help="as in k1=v1,k2=v2")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--whole", action="store_true", help="add the settings and data sources")
    form.add_argument("--binary", action="store_true", help="the form that the C library loads")
    options = parser.parse_intermixed_args(argv)
    if not options.binary:
        config = parse_config(options.config, options.config_args)
        print(config if options.whole else config.model_config)
        return
    with contextlib.redirect_stdout(sys.stderr):  # what the config prints would spoil the file
        config = parse_config(options.config, options.config_args)
    sys.stdout.flush()
    sys.stdout.buffer.write(config.model_config.SerializeToString())


if __name__ == "__main__":
    _command.run(main)
