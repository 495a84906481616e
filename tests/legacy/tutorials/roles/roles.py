from paddle.trainer_config_helpers import *

define_py_data_sources2(["all"], None, module="sentences", obj="marked")
settings(batch_size=48, learning_method=MomentumOptimizer(momentum=0), learning_rate=4e-3,
         regularization=L2Regularization(8e-4), is_async=False,
         model_average=ModelAverage(average_window=0.5, max_average_window=10000))

word, mark, role = data_layer("word", 6), data_layer("mark", 2), data_layer("role", 3)
frozen = ParameterAttribute(name="emb", initial_std=0., learning_rate=0.)
tables = [embedding_layer(word, 4, param_attr=frozen), embedding_layer(mark, 4)]
pair = tables
for depth in range(2):
    mix = mixed_layer(size=16, input=map(full_matrix_projection, pair), bias_attr=True)
    pair = mix, lstmemory(mix, act=ReluActivation(), reverse=depth % 2 == 1,
                          param_attr=ParameterAttribute(learning_rate=1.0))
scores = mixed_layer(size=3, input=map(full_matrix_projection, pair))
cost = crf_layer(scores, role, size=3, param_attr=ParameterAttribute(name="crfw", learning_rate=1e-3))
sum_evaluator(crf_decoding_layer(scores, 3, label=role, param_attr=ParameterAttribute(name="crfw")))
outputs(cost)
