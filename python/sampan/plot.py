"""Curves drawn while a network trains."""

import io
import os
import sys

from sampan import _files
from sampan._errors import ArgumentAssertionError, warn_once
from sampan._extras import require

__all__ = ["Ploter"]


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

    def plot(self, path: _files.Path | None = None) -> None:
        """Draw the curves into a file, or else in place of the notebook cell's output."""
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
            axes.legend(lines, list(curves), loc="upper left")
        if path is not None:
            figure.savefig(path)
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
