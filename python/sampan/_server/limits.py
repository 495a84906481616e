"""How much a client may ask of the server."""

from typing import NamedTuple

MOST_NESTING = 8  # of lists and objects within one input
MOST_OUTPUT_NUMBERS = 4_000_000  # in the response of a bare model
MOST_RANKED = 250_000  # classes or items that `top` asks for in one response
BODY_SECONDS = 60.0  # for a body to arrive
QUEUED_BODIES = 16  # the queue holds the bytes of this many bodies of the largest size
SHUTDOWN_SECONDS = 300


class Limits(NamedTuple):
    """The limits that have an option, which is `--max-` and the field's name."""

    body_mb: int = 4
    inputs: int = 2048
    characters: int = 100_000
    steps: int = 10_000
    queue: int = 512

    @property
    def body_bytes(self) -> int:
        """The size of the largest body."""
        return self.body_mb << 20
