"""Fluid programs, and what PaddlePaddle 1.8.5 computed for them."""

import sampan.legacy

sampan.legacy.install()
