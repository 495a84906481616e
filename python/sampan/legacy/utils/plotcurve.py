"""Plot the costs or metrics in a log of `sampan train` against the pass."""

import argparse
import contextlib
import io
import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import IO, Any

import webencodings

from sampan import plot
from sampan._base import files
from sampan._base.extras import require
from sampan._errors import ArgumentValueError
from sampan._formats import archive
from sampan.legacy._python2 import to_text
from sampan.legacy.utils import _command

__all__ = ["main", "plot_paddle_curve"]

_FORMATS = ("png", "pdf", "ps", "eps", "svg")
_PASS = re.compile(r"\bPass=(\d{1,9})\b")
_TEST = re.compile(r"\bTest samples=\d")
_PAIR = re.compile(r"(?<!\S)([^\s=]+)=(\S+)")

_Curves = dict[str, dict[int, float]]  # by label, then by pass


def plot_paddle_curve(
    keys: Sequence[str],
    inputfile: Iterable[str | bytes],
    outputfile: files.Path | IO[Any],
    format: str = "png",
    show_fig: bool = False,
) -> None:
    """Draw a training curve and a test curve for each key.

    Args:
        keys: Names in the log, or their endings; by default `AvgCost`.
        inputfile: The log's lines.
        outputfile: A path or a file.
        format: png, pdf, ps, eps or svg.
        show_fig: Also open a window.
    """
    kind = (format or "png").lower().removeprefix(".")
    if kind not in _FORMATS:
        raise ArgumentValueError(
            f"plotcurve: the format is {format!r}, but must be one of {', '.join(_FORMATS)}"
        )
    names = [keys] if isinstance(keys, str) else list(keys)
    curves = _read_curves([to_text(name) for name in names] or ["AvgCost"], inputfile)
    if not curves:
        print("No data to plot. Exiting!", file=sys.stderr)
        return
    # A figure made without pyplot needs no display.
    pyplot = require("matplotlib.pyplot", "plots", "plotcurve") if show_fig else None
    figure = (
        pyplot.figure() if pyplot else require("matplotlib.figure", "plots", "plotcurve").Figure()
    )
    axes = figure.subplots()
    lines = [
        axes.plot(*zip(*sorted(c.items()), strict=True), marker=".")[0] for c in curves.values()
    ]
    plot._legend(axes, lines, curves, "best")
    axes.set_xlabel("pass")
    axes.locator_params(axis="x", integer=True)
    picture = io.BytesIO()
    figure.savefig(picture, format=kind, bbox_inches="tight")
    if isinstance(outputfile, str | bytes | os.PathLike):
        path = files.path_name("plotcurve", outputfile)
        with open(path, "wb") if files.is_special(path) else files.replacing(path) as stream:
            stream.write(picture.getvalue())
    else:
        archive.binary(outputfile, "write").write(picture.getvalue())
    if pyplot:
        pyplot.show()


def _read_curves(keys: Sequence[str], lines: Iterable[str | bytes]) -> _Curves:
    """A pass's test is the one that follows its line, or else the last during it."""
    train: _Curves = {key: {} for key in keys}
    test: _Curves = {key: {} for key in keys}
    number, waiting = 0, dict[str, float]()
    follows_pass = False
    for line in map(to_text, lines):
        if found := _PASS.search(line):
            number, follows_pass = int(found[1]), True
            for key, value in _values(keys, line).items():
                train[key][number] = value
            for key, value in waiting.items():
                test[key][number] = value
            waiting = {}
        elif _TEST.search(line):
            values = _values(keys, line.replace(" cost=", " AvgCost=", 1)) | _values(keys, line)
            if follows_pass:
                for key, value in values.items():
                    test[key][number] = value
            else:
                waiting = values
            follows_pass = False
    curves = {**train, **{f"Test {key}": points for key, points in test.items()}}
    return {label: points for label, points in curves.items() if points}


def _values(keys: Sequence[str], line: str) -> dict[str, float]:
    """Return each key's number: that of its own name, or else of the first that ends with it."""
    pairs = []
    for name, text in _PAIR.findall(line):
        with contextlib.suppress(ValueError):
            pairs.append((name, float(text)))
    values = {}
    for key in keys:
        matching = [pair for pair in pairs if pair[0].endswith(key)]
        if matching:
            values[key] = next((pair for pair in matching if pair[0] == key), matching[0])[1]
    return values


def main(argv: Sequence[str]) -> None:
    """Run the command with these arguments."""
    parser = argparse.ArgumentParser(prog="python -m paddle.utils.plotcurve", description=__doc__)
    parser.add_argument("key", nargs="*", help="names in the log, or their endings (AvgCost)")
    parser.add_argument("-i", "--input", help="the log (standard input)")
    parser.add_argument("-o", "--output", help="the picture (standard output)")
    parser.add_argument("--format", help=f"{', '.join(_FORMATS)} (the output's suffix, or png)")
    options = parser.parse_intermixed_args(argv)
    files.check_not_input(options.output or "", options.input)
    kind = options.format or os.path.splitext(options.output or "")[1]
    with contextlib.ExitStack() as stack:
        path = options.input
        stream = stack.enter_context(files.open_inflated(path)) if path else sys.stdin.buffer
        # A log may hold any bytes that a provider printed, but only its ASCII matters.
        text, _ = webencodings.decode(stream.read(), webencodings.UTF8, "replace")
        lines = text.splitlines()
        plot_paddle_curve(options.key, lines, options.output or sys.stdout, kind)


if __name__ == "__main__":
    _command.run(main)
