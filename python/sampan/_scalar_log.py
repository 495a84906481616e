"""Costs and metrics for TensorBoard."""

import os
from collections.abc import Mapping

from sampan._extras import require


class ScalarLog:
    """An event file whose steps count a trainer's updates."""

    def __init__(self, folder: str, resumed_at: int | None) -> None:
        writer = require("tensorboardX", "logs", "log_dir").SummaryWriter
        self._writer = writer(
            os.path.abspath(folder),  # it would take some prefixes for cloud storage
            purge_step=None if resumed_at is None else resumed_at + 1,
            flush_secs=10,
            filename_suffix=f".{os.urandom(4).hex()}",  # its names change only once a second
        )

    def add(self, group: str, step: int, cost: float, metrics: Mapping[str, float]) -> None:
        """Log the figures of a batch, a pass or a test."""
        for name, value in [("cost", cost), *metrics.items()]:
            self._writer.add_scalar(f"{group}/{name}", value, step)

    def close(self) -> None:
        """Write what is left, and end the writer's thread."""
        self._writer.close()
