"""Log lines on stderr, in the form that users' scripts parse."""

import contextlib
import datetime
import logging
import os
import sys
import threading
from collections.abc import Iterator

from sampan import _core
from sampan._errors import without_controls
from sampan._runtime.network import Network
from sampan._step.stepper import metrics_of

_after_dots = False


def info(text: str) -> None:
    """Write a line."""
    _write("I", text, _caller())


def warning(text: str) -> None:
    """Write a line that is marked as a warning."""
    _write("W", text, _caller())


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


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _write(record.levelname[0], record.getMessage(), f"{record.filename}:{record.lineno}")


@contextlib.contextmanager
def taking_over() -> Iterator[None]:
    """Give the lines of printers and of the cluster this form too, and end the last line."""
    logger, handler = logging.getLogger("sampan"), _Handler()
    propagates, logger.propagate = logger.propagate, False
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = propagates
        end_dots()


def evaluations(network: Network, accumulator: _core.MetricAccumulator) -> str:
    """Return `name=value ` for each of the evaluators' results."""
    metrics, items = metrics_of(accumulator), {}
    for record in network.description["evaluators"]:
        name, kind = record["name"], record["type"]
        if kind == "chunk":
            found, true, correct = accumulator.counts()[f"pass/chunk/{name}/0"]
            counts = f"true_chunks={true:.0f} result_chunks={found:.0f}"
            items[name] = f"{metrics[name + '.F1-score']:g} {counts} correct_chunks={correct:.0f}"
        elif kind in ("precision_recall", "ctc_error"):
            if kind == "ctc_error":
                items[name] = f"{metrics[name + '.error']:g}"
            items.update({k: f"{v:g}" for k, v in metrics.items() if k.startswith(f"{name}.")})
        else:
            items[name] = f"{metrics.get(name, 0):g}"
    return "".join(f"{name}={text} " for name, text in items.items())


def _caller() -> str:
    frame = sys._getframe(2)
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


def _write(severity: str, text: str, place: str) -> None:
    end_dots()
    text = without_controls(text)
    now, thread = datetime.datetime.now(), threading.get_native_id()
    sys.stderr.write(f"{severity}{now:%m%d %H:%M:%S.%f} {thread:5} {place}] {text}\n")
    sys.stderr.flush()
