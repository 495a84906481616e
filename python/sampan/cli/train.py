"""usage: sampan train --config=FILE [--FLAG=VALUE ...]

Train, test, check or time the network of a v1 config file. For example:

  sampan train --config=trainer_config.py --save_dir=output --num_passes=10
  sampan train --config=trainer_config.py --job=test --init_model_path=output/pass-00009

A flag is written --name=value, -name=value or --name value, and a boolean also --name or --noname.
A variable PADDLE_INIT_<NAME> gives one that the command line does not."""

import sys

from sampan._errors import ArgumentValueError
from sampan.cli import version
from sampan.cli._classic import run_user_code
from sampan.legacy import _flag_syntax
from sampan.legacy._jobs import gradient_check, log, testing, training
from sampan.legacy._jobs.flags import Flags, help_text
from sampan.legacy.trainer.config_parser import parse_config

_JOBS = {
    "train": training.train,
    "test": testing.evaluate,
    "checkgrad": gradient_check.check,
    "time": training.benchmark,
}
# By default the engine would wait 5 ms for the provider's thread after each phase of a step.
_SWITCH_SECONDS = 2e-4


def main(arguments: list[str]) -> int | None:
    """Run the job that the flags name."""
    if _flag_syntax.asks_for_help(arguments):
        print(__doc__, help_text(), sep="\n")
        return 0
    flags = Flags.parse(arguments)
    if flags.version:
        return version.main([])
    if not flags.config:
        raise ArgumentValueError("name the config file with --config=FILE; --help lists the flags")
    interval = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        return run_user_code(lambda: _run(flags))
    finally:
        sys.setswitchinterval(interval)


def _run(flags: Flags) -> None:
    with log.taking_over():
        _JOBS[flags.job](parse_config(flags.config, flags.config_arguments()), flags)
