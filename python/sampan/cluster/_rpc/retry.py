"""Waiting for another process of the job, for as long as it takes, and saying so."""

import logging
import math
import random
import time
from collections.abc import Callable
from typing import TypeVar

from sampan.cluster._rpc.log import say
from sampan.cluster._rpc.transport import UnreachableError

_FIRST_REPORT_SECONDS = 5.0
_REPORT_SECONDS = 60.0
_LONGEST_PAUSE_SECONDS = 0.5

_T = TypeVar("_T")

logger = logging.getLogger("sampan")
_jitter = random.Random()  # the shared generator is the user's, and may be seeded


def wait_for(what: str, attempt: Callable[[], _T | None], seconds: float = math.inf) -> _T:
    """Call `attempt` until it neither returns None nor raises UnreachableError.

    That error is raised after all if it takes more than `seconds`.
    """
    start = time.monotonic()
    pause, report_at = 0.01, _FIRST_REPORT_SECONDS
    while True:
        cause = ""
        try:
            if (result := attempt()) is not None:
                return result
        except UnreachableError as error:
            cause = f": {error}"
        waited = time.monotonic() - start
        if waited >= seconds:
            raise UnreachableError(f"gave up after {waited:.0f} s of waiting for {what}{cause}")
        if waited >= report_at:
            say(f"Waiting for {what} ({waited:.0f} s so far){cause}")
            report_at = waited + _REPORT_SECONDS
        time.sleep(pause * _jitter.uniform(0.5, 1))
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
