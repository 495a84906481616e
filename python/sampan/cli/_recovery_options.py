"""What the long-lived processes of a fault-tolerant job share: durations, a log, a clean stop."""

import argparse
import contextlib
import logging
import re
import signal
from collections.abc import Iterator

from sampan.cli._serving import add_option

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = r"(\d+(?:\.\d*)?|\.\d+)(ns|us|µs|ms|s|m|h)"
_LONGEST_SECONDS = 10**9
_LEVELS = {
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "warn": logging.WARNING,
    "warning": logging.WARNING,
    "error": logging.ERROR,
    "crit": logging.CRITICAL,
}


def duration(text: str) -> float:
    """Return the seconds in a text such as `90`, `500ms` or `1h30m`."""
    spelt = re.sub(r"^([\d.]+)$", r"\1s", text.strip().lower())
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, spelt))
    if not re.fullmatch(f"(?:{_PART})+", spelt) or not 0 < seconds <= _LONGEST_SECONDS:
        raise argparse.ArgumentTypeError(
            f"expected a time above 0, such as 90, 500ms, 20m or 1h30m, got {text!r}"
        )
    return seconds


def port(text: str) -> int:
    """Read a port's number, where 0 stands for any free one."""
    if not (text.isascii() and text.isdigit() and int(text) < 65536):
        raise argparse.ArgumentTypeError(f"expected a port from 0 to 65535, got {text!r}")
    return int(text)


def add_log_level(parser: argparse._ActionsContainer) -> None:
    """Declare the option whose value `running` takes."""
    text = "the least that is logged (default info)"
    add_option(parser, "log-level", type=str.lower, choices=_LEVELS, default="info", help=text)


@contextlib.contextmanager
def running(log_level: str) -> Iterator[None]:
    """Log to stderr, and let SIGINT or SIGTERM unwind the block and end it without an error."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("sampan").setLevel(_LEVELS[log_level])
    stops = (signal.SIGINT, signal.SIGTERM)
    previous = {number: signal.signal(number, signal.default_int_handler) for number in stops}
    try:
        yield
    except KeyboardInterrupt:
        logging.getLogger("sampan").info("Stopped")
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
