"""A progress bar that appears only once the work has proved to be long."""

import threading
import time
from typing import Any

DELAY_SECONDS = 2.0


class Progress:
    """Counts items towards `total`, which is 0 if it is not known."""

    def __init__(self, title: str, total: int, unit: str = "text") -> None:
        self._unit = unit
        self._title, self._total, self._done = title, total, 0
        self._due: float | None = time.monotonic() + DELAY_SECONDS
        self._bar: Any = None

    def advance(self, count: int) -> None:
        """Count finished items."""
        self._done += count
        if self._bar is not None:
            self._bar.update(count)
        elif self._due is not None and time.monotonic() >= self._due:
            self._due = None
            self._open()

    def close(self) -> None:
        """Leave the final figures on the screen."""
        if self._bar is not None:
            self._bar.close()

    def _open(self) -> None:
        from sampan.trainer._progress import is_watched, new_bar  # inference needs no trainer

        is_foreground = threading.current_thread() is threading.main_thread()  # and no server's
        if self._done != self._total and is_foreground and is_watched():
            total = self._total or None
            self._bar = new_bar(desc=self._title, total=total, initial=self._done, unit=self._unit)
