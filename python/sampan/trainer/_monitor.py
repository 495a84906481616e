"""Which figure of the validation `SGD.fit` watches, and which way is better."""

import math
import re
from collections.abc import Collection, Mapping
from numbers import Real

from sampan._base.checks import check_type, real, show
from sampan._errors import ArgumentTypeError, ArgumentValueError
from sampan._runtime.network import Network

_MODES_BY_EVALUATOR = {
    **dict.fromkeys(("classification_error", "ctc_error"), "min"),
    **dict.fromkeys(("auc", "pnpair", "precision_recall", "chunk", "detection_map"), "max"),
}
_MODES_BY_WORD = {
    **dict.fromkeys(("cost", "loss", "error", "perplexity", "mse", "rmse", "mae"), "min"),
    **dict.fromkeys(("accuracy", "auc", "f1", "precision", "recall", "ndcg", "bleu"), "max"),
}


class Monitor:
    """Compares the validation figures of two epochs. The arguments are those of `SGD.fit`."""

    def __init__(
        self, network: Network, monitor: str | None, mode: str | None, min_delta: float
    ) -> None:
        if monitor is not None:
            check_type("SGD.fit", "monitor", monitor, str, "the name of a metric, or 'cost'")
        if mode not in (None, "min", "max"):
            raise ArgumentValueError(f"SGD.fit: mode is {mode!r}, but must be 'min' or 'max'")
        self._min_delta = real("SGD.fit", "min_delta", min_delta, "0 or more", lambda x: x >= 0)
        self._network, self._wanted, self._mode = network, monitor, mode

    def choose(self, names: Collection[str]) -> tuple[str, str]:
        """Return the name of the figure that is meant, and its mode."""
        wanted = next(iter(names)) if self._wanted is None else self._wanted
        if wanted not in names:
            wanted = wanted.removeprefix("val_")
        found = [name for name in names if name == wanted] or [
            name for name in names if _has_words(name, wanted)
        ]
        if len(found) != 1:
            problem = "fits several figures" if found else "is not among the figures"
            raise ArgumentValueError(
                f"SGD.fit: monitor is {self._wanted!r}, which {problem} of the validation; "
                f"name one of {', '.join(map(repr, found or names))}"
            )
        return found[0], self._mode or self._mode_of(found[0])

    def improves(self, new: Mapping[str, float], best: Mapping[str, float]) -> bool:
        """Tell whether `new` is better than `best`, which is empty at first. NaN never is."""
        name, mode = self.choose(new)
        if name not in best:
            return not math.isnan(new[name])
        return (best[name] - new[name]) * (1 if mode == "min" else -1) > self._min_delta

    def _mode_of(self, name: str) -> str:
        description = self._network.description
        if name == "cost":
            kinds = {self._network.layers[cost]["type"] for cost in description["outputs"]}
            return "max" if kinds == {"lambda_cost"} else "min"  # its value is the NDCG
        modes = {
            _MODES_BY_EVALUATOR.get(evaluator["type"])
            for evaluator in description["evaluators"]
            if evaluator["name"] in (name, name.rpartition(".")[0])
        } - {None} or {_MODES_BY_WORD.get(word) for word in _words(name)} - {None}
        if len(modes) != 1:
            raise ArgumentValueError(
                f"SGD.fit: it is not clear whether a lower or a higher {name!r} is better; pass "
                "mode='min' or mode='max'"
            )
        return str(modes.pop())


def checked_figures(figures: object) -> dict[str, float]:
    """Return what the user's `metrics` function gave, which must be numbers by name."""
    if not (
        isinstance(figures, Mapping)
        and figures
        and all(isinstance(name, str) and isinstance(x, Real) for name, x in figures.items())
    ):
        raise ArgumentTypeError(
            f"SGD.fit: metrics gave {show(figures)}, but must give a dict from names to numbers"
        )
    return {name: float(x) for name, x in figures.items()}


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower())


def _has_words(name: str, wanted: str) -> bool:
    """`auc` finds `__auc_evaluator_0__`, and `f1` finds `chunk.F1-score`."""
    return bool(words := set(_words(wanted))) and words <= set(_words(name))
