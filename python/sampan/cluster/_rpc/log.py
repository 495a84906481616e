"""What a cluster's processes tell their operator."""

from sampan._runtime.network import show


def say(line: str) -> None:
    """Write a line to the `sampan` logger, or else to stderr."""
    show(([line], []))
