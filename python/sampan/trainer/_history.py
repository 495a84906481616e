"""What `SGD.fit` returns."""

import importlib.util
import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sampan._base.extras import require
from sampan._base.files import Path
from sampan._graph import display
from sampan._step.checkpoints import EpochRecord
from sampan.plot import _save

_VALIDATION = "val_"
_COLUMNS = 3  # of charts


class History(Mapping[str, list[float]]):
    """The cost and the metrics of each epoch. A notebook shows them as curves.

    `history["cost"]` is a list with the training cost of each epoch, and `history["val_cost"]` the
    same for the validation data. Metrics have their names as keys in the same way.

    Attributes:
        epochs: The numbers of the epochs, counted from 0.
        best_epoch: The epoch that validated best, or None without validation.
        stopped_early: Whether the patience ran out before the last epoch.
    """

    __module__ = "sampan.trainer"

    def __init__(self, records: Sequence[EpochRecord], stopped_early: bool) -> None:
        self.epochs = [record.epoch for record in records]
        self.best_epoch = records[-1].best_epoch if records else None
        self.stopped_early = stopped_early
        rows = [
            record.training | {_VALIDATION + name: x for name, x in record.validation.items()}
            for record in records
        ]
        names = dict.fromkeys(name for row in rows for name in row)
        self._curves = {name: [row.get(name, float("nan")) for row in rows] for name in names}

    def __getitem__(self, name: str) -> list[float]:
        if name not in self._curves:
            raise KeyError(f"the history has no {name!r}; it holds {', '.join(self._curves)}")
        return list(self._curves[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._curves)

    def __len__(self) -> int:
        return len(self._curves)

    def __repr__(self) -> str:
        rows = [
            (epoch, *(f"{curve[i]:.4g}" for curve in self._curves.values()))
            for i, epoch in enumerate(self.epochs)
        ]
        caption = f"{len(rows)} epoch{'s' * (len(rows) != 1)}"
        if self.best_epoch is not None:
            caption += f"; epoch {self.best_epoch} is the best"
        return str(display.table([("epoch", *self), *rows], range(len(self) + 1), caption))

    def plot(self, path: Path | None = None) -> Any:
        """Return a Matplotlib figure with a chart for each metric, and save it if given a path.

        A file that this program did not draw is kept, as `cost.1.png` for `cost.png`.
        """
        names = list(dict.fromkeys(name.removeprefix(_VALIDATION) for name in self)) or ["cost"]
        columns = min(len(names), _COLUMNS)
        rows = -(-len(names) // columns)
        # A figure made without pyplot needs no display and leaves the user's own figures alone.
        figure = require("matplotlib.figure", "plots", "History.plot").Figure(
            figsize=(4.5 * columns, 3.2 * rows), layout="constrained"
        )
        for place, name in enumerate(names, 1):
            self._draw(figure.add_subplot(rows, columns, place), name)
        if path is not None:
            _save(figure, path, "History.plot")
        return figure

    def _draw(self, axes: Any, name: str) -> None:
        for label, key, color in ("training", name, "C0"), ("validation", _VALIDATION + name, "C1"):
            if key in self._curves:
                axes.plot(self.epochs, self._curves[key], ".-", color=color, label=label)
        if self.best_epoch is not None:
            axes.axvline(self.best_epoch, color="gray", linestyle=":", label="best epoch")
        axes.set_title(display.printable(name), parse_math=False, usetex=False)
        axes.set_xlabel("epoch")
        axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
        if self.epochs:
            axes.legend()

    def _repr_png_(self) -> bytes | None:
        if importlib.util.find_spec("matplotlib") is None:
            return None  # the notebook shows the table
        picture = io.BytesIO()
        self.plot().savefig(picture, format="png")
        return picture.getvalue()
