"""Curves drawn while a network trains."""

import contextlib
import io
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sampan._base import files
from sampan._base.extras import require
from sampan._errors import ArgumentAssertionError, ArgumentValueError, warn_once
from sampan._graph.display import printable

__all__ = ["Ploter"]

_drawn: dict[str, int] = {}  # a hash of what this process last drew into each file


class Ploter:
    """A chart with a curve for each title. `DISABLE_PLOT=True` in the environment turns it off."""

    def __init__(self, *titles: str) -> None:
        self._curves: dict[str, list[tuple[float, float]]] = {title: [] for title in titles}

    def __repr__(self) -> str:
        points = {title: len(curve) for title, curve in self._curves.items()}
        return f"<Ploter with the points {points}>"

    def append(self, title: str, step: float, value: float) -> None:
        """Add a point to a curve."""
        if title not in self._curves:
            raise ArgumentAssertionError(
                f"Ploter.append: no curve is called {title!r}; the titles are {list(self._curves)}"
            )
        self._curves[title].append((step, value))

    def plot(self, path: files.Path | None = None) -> None:
        """Draw the curves into a file, or else in place of the notebook cell's output.

        A file that this program did not draw is kept, as `cost.1.png` for `cost.png`.
        """
        if os.environ.get("DISABLE_PLOT", "").lower() in ("true", "1"):
            return
        ipython = sys.modules.get("IPython")
        if path is None and not (ipython and ipython.get_ipython()):
            warn_once("Ploter.plot() draws only in a notebook; pass a path to draw into a file")
            return
        # A figure made without pyplot needs no display and leaves the user's own figures alone.
        figure = require("matplotlib.figure", "plots", "Ploter.plot").Figure()
        axes = figure.subplots()
        curves = {title: points for title, points in self._curves.items() if points}
        lines = [axes.plot(*zip(*points, strict=True))[0] for points in curves.values()]
        if lines:
            _legend(axes, lines, curves, "upper left")
        if path is not None:
            _save(figure, path, "Ploter.plot")
            return
        display = require("IPython.display", "plots", "Ploter.plot")
        picture = io.BytesIO()
        figure.savefig(picture, format="png")
        display.clear_output(wait=True)
        display.display(display.Image(picture.getvalue()))

    def reset(self) -> None:
        """Empty every curve."""
        for points in self._curves.values():
            points.clear()


def _legend(axes: Any, lines: list[Any], titles: Iterable[str], place: str) -> None:
    """Label the lines with text that Matplotlib neither takes for TeX nor hides for a first `_`."""
    legend = axes.legend(lines, ["title"] * len(lines), loc=place)
    for label, title in zip(legend.get_texts(), titles, strict=True):
        label.set(text=printable(title), parse_math=False, usetex=False)


def _save(figure: Any, file: Any, who: str) -> None:
    if hasattr(file, "write"):
        figure.savefig(file)
        return
    path = files.path_name(who, file)
    kind = os.path.splitext(path)[1][1:].lower()
    if not kind:
        kind = figure.canvas.get_default_filetype()
        path = f"{path.rstrip('.')}.{kind}"
    if kind not in (kinds := figure.canvas.get_supported_filetypes()):
        raise ArgumentValueError(f"{who}: {path!r} must end in one of .{', .'.join(kinds)}")
    picture, key = io.BytesIO(), os.path.realpath(path)
    figure.savefig(picture, format=kind)
    with contextlib.ExitStack() as stack:
        if os.path.isfile(path) and _drawn.get(key) != hash(Path(path).read_bytes()):
            stack.enter_context(files.keeping_old(path))
        stack.enter_context(files.replacing(path)).write(picture.getvalue())
    _drawn[key] = hash(picture.getvalue())
