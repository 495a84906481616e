"""One file with a network and its values."""

from sampan.utils.merge_model import merge_v2_model

__all__ = ["merge_v2_model"]
