"""A straight line through points, as a config for `sampan train`."""

from paddle.trainer_config_helpers import *

# The provider invents its points, so the list of files holds one name that nothing opens.
define_py_data_sources2(["points"], None, module="provider", obj="points", args={"count": 2000})
settings(batch_size=12, learning_rate=1e-3, learning_method=MomentumOptimizer())

x = data_layer("x", size=1)
y = data_layer("y", size=1)
line = fc_layer(
    x,
    size=1,
    act=LinearActivation(),
    param_attr=ParamAttr(name="w"),
    bias_attr=ParamAttr(name="b"),
)
outputs(square_error_cost(line, y))
