"""Holding back Ctrl-C and SIGTERM until training has been saved."""

import os
import signal
import threading
from types import FrameType
from typing import Any


class HeldSignals:
    """Inside the block, the first signal is only noted. On leaving, it has its usual effect.

    A second Ctrl-C interrupts at once. Python lets only the main thread handle signals, so on
    other threads this does nothing.
    """

    def __init__(self) -> None:
        self.received: int | None = None
        self._previous: dict[int, Any] = {}
        self._process = os.getpid()

    def __enter__(self) -> "HeldSignals":
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if (previous := signal.getsignal(number)) not in (signal.SIG_IGN, None):
                    self._previous[number] = previous
                    signal.signal(number, self._note)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._release()
        if self.received is None or kind is not None:
            return
        if callable(previous := self._previous[self.received]):
            previous(self.received, None)
        else:
            raise SystemExit(128 + self.received)  # unlike the signal itself, it flushes files

    def _release(self) -> None:
        for number, previous in self._previous.items():
            if signal.getsignal(number) == self._note:
                signal.signal(number, previous)

    def _note(self, number: int, _frame: FrameType | None) -> None:
        if os.getpid() != self._process:  # a reader's forked worker must still be stoppable
            self._release()
            signal.raise_signal(number)
        elif self.received is None:
            self.received = number
        elif number == signal.SIGINT:
            raise KeyboardInterrupt
