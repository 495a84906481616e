"""What a shard says about its work: its pace, and the trainers that the others wait for."""

import collections
import time

from sampan.cluster._pserver.server_settings import ServerSettings
from sampan.cluster._rpc.log import say

# A trainer is slow if the first to arrive waits this share of each step for it.
_NOTABLE_WAIT = 0.1


class ServerLog:
    """Writes a line after each `log_period` steps."""

    def __init__(self, settings: ServerSettings, shard: int) -> None:
        self._settings, self._shard = settings, shard
        self._steps = self._dropped = 0
        self._lateness: dict[int, float] = collections.defaultdict(float)
        self._since = time.monotonic()

    def note_arrivals(self, times: dict[int, float]) -> None:
        """Take the moments at which the trainers came to a barrier."""
        first = min(times.values())
        for trainer, moment in times.items():
            self._lateness[trainer] += moment - first

    def note_step(self, dropped: bool = False) -> None:
        """Count a step, or an asynchronous gradient that came too late for one."""
        self._steps += 1
        self._dropped += dropped
        period = self._settings.log_period
        if period == 0 or self._steps % period:
            return
        now = time.monotonic()
        seconds, self._since = now - self._since, now
        line = f"shard {self._shard}: {self._steps} batches, {1e3 * seconds / period:.1f} ms each"
        say(line + (f", {self._dropped} dropped for lagging" if self._dropped else ""))
        self._summarise_barrier(seconds)

    def _summarise_barrier(self, seconds: float) -> None:
        settings = self._settings
        ranked = sorted(self._lateness.items(), key=lambda item: -item[1])
        self._lateness.clear()
        if not settings.barrier_summary or len(ranked) < 2 or settings.barrier_slowest == 0:
            return
        if settings.barrier_always or ranked[0][1] > _NOTABLE_WAIT * seconds:
            slowest = ", ".join(
                f"trainer {trainer} by {1e3 * late / settings.log_period:.1f} ms"
                for trainer, late in ranked[: settings.barrier_slowest]
            )
            say(f"shard {self._shard}: last at the barrier, on average: {slowest}")
