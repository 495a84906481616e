"""The `sampan` command."""

import argparse
import difflib
import importlib
import io
import os
import sys
from collections.abc import Sequence

from sampan._errors import Error, without_controls
from sampan._version import __version__

__all__ = ["main"]

# A command is the module of its name in this package, imported only when it is run. It has either
# add_arguments(parser) and run(options), with its docstring as help, or main(arguments) to read
# its own flags. Both may return an exit status.
_COMMANDS = {
    "demo": "Train a text classifier on WordNet's noun definitions, or on your own table",
    "fit": "Train a model to predict a column of a table",
    "predict": "Run a task's model on each text or row of a file",
    "embed": "Write a pretrained encoder's vector for each text of a file",
    "run": "Run a classic PaddlePaddle program unchanged: Python 2 or 3, or a shell script",
    "serve": "Serve a model or a pretrained encoder over HTTP",
    "master": "Hand out the data of a fault-tolerant job to its trainers",
    "launch": "Start a training job here or over ssh, or print its Kubernetes manifests",
    "inspect": "Verify a model, a checkpoint or saved parameters, and show what it holds",
    "convert": "Make a Sampan model file of a saved Fluid model or a trained v1 config",
    "train": "Train, test, check or time the network of a v1 config file",
    "merge_model": "Join a config's network and a model folder in one file",
    "dump_config": "Print the network of a config file",
    "make_diagram": "Draw the network of a config file",
    "version": "Print the version, and what this build can do",
    "usage": "Do nothing; classic scripts end with it",
    "pserver": "Serve a share of a model's parameters to the trainers of a cluster",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's own, and return its exit status."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if not words or words[0] not in _COMMANDS:
        return _without_command(words)
    command = words[0]
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Printing a user's text must not end the run in a terminal that cannot show it.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _run(command, words[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`; Python would complain again when it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (Error, OSError) as error:
        print(f"sampan {command}: {without_controls(_one_line(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"sampan {command}: interrupted", file=sys.stderr)
        return 130
    return status or 0


def _run(command: str, arguments: list[str]) -> int | None:
    module = importlib.import_module(f"{__name__}.{command}")

    if hasattr(module, "add_arguments"):
        parser = argparse.ArgumentParser(prog=f"sampan {command}", description=module.__doc__)
        module.add_arguments(parser)
        status: int | None = module.run(parser.parse_args(arguments))
    else:
        status = module.main(arguments)
    return status


def _without_command(words: list[str]) -> int:
    """Answer --help and --version, or say what is wrong."""
    parser = argparse.ArgumentParser(
        prog="sampan",
        description="Deep learning for ragged and sparse data.",
        epilog="`sampan COMMAND --help` lists a command's options. New here? Try `sampan demo`.",
    )
    parser.add_argument("--version", action="version", version=f"sampan {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        commands.add_parser(name, help=summary)
    if (
        words
        and words[0][:1] != "-"
        and (close := difflib.get_close_matches(words[0], _COMMANDS, n=1))
    ):
        parser.error(f"{words[0]!r} is not a command; did you mean {close[0]}?")
    parser.parse_args(words)
    parser.print_help(sys.stderr)
    return 2


def _one_line(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).splitlines())
