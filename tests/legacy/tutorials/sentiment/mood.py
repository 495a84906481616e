from paddle.trainer_config_helpers import *

testing = get_config_arg("is_test", bool, False)
define_py_data_sources2(None if testing else ["96"], ["20"], "opinions", "opinions")
settings(batch_size=8, learning_rate=4e-3, learning_method=AdamOptimizer(),
         regularization=L2Regularization(8e-4), gradient_clipping_threshold=25,
         model_average=ModelAverage(0.5))

pair = [embedding_layer(data_layer("word", 10), 8)]
for depth in xrange(3):
    wide = fc_layer(pair, 16, act=LinearActivation())
    pair = [wide, lstmemory(wide, reverse=depth == 1, act=ReluActivation(),
                            layer_attr=ExtraLayerAttribute(drop_rate=0.5))]
mood = fc_layer([pooling_layer(each, MaxPooling()) for each in pair], 2, act=SoftmaxActivation())
outputs(classification_cost(input=mood, label=data_layer("label", 1)))
