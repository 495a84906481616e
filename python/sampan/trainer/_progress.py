"""The progress bar of `train`."""

import sys
import warnings
from collections.abc import Iterable, Sized
from typing import Any

from sampan import _core
from sampan._graph.display import printable


def is_watched() -> bool:
    """Tell whether a person is likely to see a bar: on a terminal, or in a notebook."""
    ipython = sys.modules.get("IPython")
    if ipython is not None and hasattr(ipython.get_ipython(), "kernel"):
        return True
    return sys.stderr is not None and sys.stderr.isatty()


def new_bar(**options: Any) -> Any:
    """Return a bar of tqdm, for a terminal or for a notebook."""
    with warnings.catch_warnings():  # without ipywidgets, a notebook's bar is text
        warnings.filterwarnings("ignore", "IProgress not found")
        from tqdm.auto import tqdm  # slow to import

    return tqdm(**options)


class PassBar:
    """Shows a pass's cost and metrics so far, its speed and, if its length is known, time left."""

    def __init__(
        self,
        title: str,
        batches: Iterable[Any],
        expected: int | None,
        done: _core.MetricAccumulator,
    ) -> None:
        total = len(batches) if isinstance(batches, Sized) else expected
        self._bar = new_bar(
            desc=title, total=total, initial=done.batches(), unit="batch", dynamic_ncols=True
        )
        self._earlier_samples = done.samples()  # of a pass that is resumed

    def advance(self, total: _core.MetricAccumulator) -> None:
        """Count a batch; `total` covers the pass."""
        if self._bar.update():  # true only when the bar is due to be drawn
            self._describe(total)

    def close(self, total: _core.MetricAccumulator) -> None:
        """Leave the final figures on the screen."""
        if total.samples():
            self._describe(total)
        self._bar.close()

    def _describe(self, total: _core.MetricAccumulator) -> None:
        figures = [f"cost {total.cost_per_sample():.4g}"]
        for name, value in total.metrics():
            label = name.strip("_").replace("_evaluator", "").replace("__.", ".")
            figures.append(f"{label} {value:.4g}")
        if seconds := self._bar.format_dict["elapsed"]:
            figures.append(f"{(total.samples() - self._earlier_samples) / seconds:,.0f} samples/s")
        self._bar.set_postfix_str(printable(", ".join(figures)))
