"""Log lines on stderr, in the form that users' scripts parse."""

import datetime
import os
import sys
import threading

from sampan import _core
from sampan._engine import Network
from sampan._steps import metrics_of

_after_dots = False


def info(text: str) -> None:
    """Write a line."""
    _write("I", text)


def warning(text: str) -> None:
    """Write a line that is marked as a warning."""
    _write("W", text)


def dot() -> None:
    """Show that a batch is done."""
    global _after_dots  # noqa: PLW0603
    _after_dots = True
    print(".", end="", file=sys.stderr, flush=True)


def end_dots() -> None:
    """Start a fresh line if dots are on this one."""
    global _after_dots  # noqa: PLW0603
    if _after_dots:
        _after_dots = False
        print(file=sys.stderr, flush=True)


def evaluations(network: Network, tally: _core.Tally) -> str:
    """Return `name=value ` for each of the evaluators' results."""
    metrics, items = metrics_of(tally), {}
    for record in network.description["evaluators"]:
        name, kind = record["name"], record["type"]
        if kind == "chunk":
            found, true, correct = tally.counts()[f"pass/chunk/{name}/0"]
            counts = f"true_chunks={true:.0f} result_chunks={found:.0f}"
            items[name] = f"{metrics[name + '.F1-score']:g} {counts} correct_chunks={correct:.0f}"
        elif kind in ("precision_recall", "ctc_error"):
            if kind == "ctc_error":
                items[name] = f"{metrics[name + '.error']:g}"
            items.update({k: f"{v:g}" for k, v in metrics.items() if k.startswith(f"{name}.")})
        else:
            items[name] = f"{metrics.get(name, 0):g}"
    return "".join(f"{name}={text} " for name, text in items.items())


def _write(severity: str, text: str) -> None:
    end_dots()
    frame = sys._getframe(2)
    place = f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
    now, thread = datetime.datetime.now(), threading.get_native_id()
    sys.stderr.write(f"{severity}{now:%m%d %H:%M:%S.%f} {thread:5} {place}] {text}\n")
    sys.stderr.flush()
