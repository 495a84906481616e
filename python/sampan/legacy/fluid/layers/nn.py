"""The layers of networks, which the private modules beside this one define by family."""

from sampan.legacy.fluid.layers import _axes, _costs, _dense, _images, _search, _sequences
from sampan.legacy.fluid.layers._axes import *  # noqa: F403
from sampan.legacy.fluid.layers._costs import *  # noqa: F403
from sampan.legacy.fluid.layers._dense import *  # noqa: F403
from sampan.legacy.fluid.layers._fallback import any_layer
from sampan.legacy.fluid.layers._images import *  # noqa: F403
from sampan.legacy.fluid.layers._search import *  # noqa: F403
from sampan.legacy.fluid.layers._sequences import *  # noqa: F403

__all__: list[str] = []
for _family in (_axes, _costs, _dense, _images, _search, _sequences):
    __all__ += _family.__all__

__getattr__ = any_layer(__name__)
