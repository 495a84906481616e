"""The `sampan` command."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from sampan._errors import Error
from sampan._version import __version__
from sampan.cli import demo, inspect, predict

__all__ = ["main"]

# Each module has add_arguments(parser) and run(options); its docstring is the command's help.
_COMMANDS = {"demo": demo, "predict": predict, "inspect": inspect}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's own, and return its exit status."""
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.command is None:
        parser.print_help(sys.stderr)
        return 2
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Printing a user's text must not end the run in a terminal that cannot show it.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _COMMANDS[options.command].run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`; Python would complain again when it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (Error, OSError) as error:
        print(f"sampan {options.command}: {_one_line(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"sampan {options.command}: interrupted", file=sys.stderr)
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sampan",
        description="Deep learning for ragged and sparse data.",
        epilog="`sampan COMMAND --help` lists a command's options. New here? Try `sampan demo`.",
    )
    parser.add_argument("--version", action="version", version=f"sampan {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND")
    for name, module in _COMMANDS.items():
        description = module.__doc__ or ""
        summary = description.partition("\n")[0]
        module.add_arguments(commands.add_parser(name, help=summary, description=description))
    return parser


def _one_line(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).splitlines())
