from paddle.trainer_config_helpers import *

predicting = get_config_arg("is_predict", bool, False)
define_py_data_sources2(None if predicting else "links.list", "links.list", module="speeds",
                        obj="latest" if predicting else "windows")
settings(batch_size=1 if predicting else 10, learning_rate=1e-2, learning_method=RMSPropOptimizer())

past = data_layer("past", 24)
results = []
for horizon in xrange(24):
    shared = ParamAttr(name="_link_vec.w", initial_max=1.0, initial_min=-1.0)
    speed = fc_layer(fc_layer(past, 16, param_attr=shared), 4, act=SoftmaxActivation())
    if predicting:
        results.append(maxid_layer(speed))
    else:
        minutes = (horizon + 1) * 5
        results.append(classification_cost(speed, data_layer("in_%d" % minutes, 4), name="cost_%d" % minutes))
outputs(results)
