from paddle.trainer_config_helpers import *

predicting = get_config_arg("is_predict", bool, False)
dictionary = dict((line.split()[0], n) for n, line in enumerate(open("dict.txt")))
define_py_data_sources2(None if predicting else "train.list", "test.list", module="reviews",
                        obj="unlabelled" if predicting else "labelled",
                        args={"dictionary": dictionary})
settings(batch_size=16, learning_rate=5e-2, learning_method=AdamOptimizer(),
         regularization=L2Regularization(8e-4), gradient_clipping_threshold=25)

mood = fc_layer(data_layer("word", len(dictionary)), 2, act=SoftmaxActivation())
outputs([maxid_layer(mood), mood] if predicting else classification_cost(mood, data_layer("label", 2)))
