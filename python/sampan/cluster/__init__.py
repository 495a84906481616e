"""Training on many machines: `SGD(..., is_local=False)`, by all-reduce or parameter servers."""

from sampan._runtime.ranks import rank, size

__all__ = ["rank", "size"]
