from paddle.trainer_config_helpers import *

define_py_data_sources2(train_list="train.list", test_list="train.list", module="columns", obj="sentences")
settings(learning_method=MomentumOptimizer(), batch_size=1, regularization=L2Regularization(1e-4),
         model_average=ModelAverage(0.5), learning_rate=1e-1, learning_rate_decay_a=1e-5,
         learning_rate_decay_b=0.25)
default_device(0)
on_cpu = ExtraLayerAttribute(device=-1)
padded = (5 + 7) / 8 * 8

features, word, tag = data_layer("features", 5), data_layer("word", 9), data_layer("tag", 5)
chunk = data_layer("chunk", padded, layer_attr=on_cpu)
scores = fc_layer(features, padded, act=LinearActivation(), bias_attr=False,
                  param_attr=ParamAttr(initial_std=0, sparse_update=True))
cost = crf_layer(scores, chunk, param_attr=ParamAttr(name="crfw", initial_std=0), layer_attr=on_cpu)
best = crf_decoding_layer(scores, padded, label=chunk, param_attr=ParamAttr(name="crfw"), layer_attr=on_cpu)
sum_evaluator(name="error", input=best)
chunk_evaluator(name="chunk_f1", input=best, label=chunk, chunk_scheme="IOB", num_chunk_types=2)
inputs(word, tag, chunk, features)
outputs(cost)
