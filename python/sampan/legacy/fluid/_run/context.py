"""What the steps of one run share."""

from typing import Any, NamedTuple

from sampan import _core
from sampan.legacy.fluid._run.scope import Scope


class Context(NamedTuple):
    """The device, and the two numbers that decide the run's random draws.

    Attributes:
        connections: To parameter servers. The executor closes them.
    """

    scope: Scope
    devices: _core.Devices | None = None
    seed: int = 0
    call: int = 0
    connections: set[Any] | None = None

    def branch(self, number: int) -> "Context":
        """Return the context of one place, or of one turn of a loop, which draws afresh."""
        return self._replace(call=hash((self.call, number)) % 2**64)
