"""What programs written for classic PaddlePaddle need beyond the v2 API."""

from sampan.legacy._aliases import install

__all__ = ["install"]
