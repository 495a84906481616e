from paddle.trainer_config_helpers import *

predicts = get_config_arg('is_predict', bool, False)
if not predicts:
    define_py_data_sources2('train.list', 'test.list', module='source', obj='pictures',
                            args={'meta': 'pictures/batches/batches.meta'})
settings(batch_size=4, learning_rate=0.1 / 4, learning_method=MomentumOptimizer(0.5))

features = img_conv_group(input=data_layer('image', 108), num_channels=3, conv_num_filter=[4],
                          conv_filter_size=3, conv_act=ReluActivation(), conv_with_batchnorm=True,
                          pool_size=2, pool_stride=2, pool_type=MaxPooling())
guess = fc_layer(input=features, size=2, act=SoftmaxActivation())
outputs(guess if predicts else classification_cost(input=guess, label=data_layer('label', 2)))
