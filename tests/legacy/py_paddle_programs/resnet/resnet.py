from paddle.trainer_config_helpers import *

if get_config_arg('is_test', bool, False):
    define_py_data_sources2(None, 'example/test.list', module='example.photos', obj='read')
    Inputs('input', 'label')
    Outputs('block_conv', 'block_bn')
else:
    Inputs('input')
    Outputs('output')

default_momentum(0.9)
default_decay_rate(1e-4)
Settings(algorithm='sgd', batch_size=1, learning_method='momentum', learning_rate=0.1)


def unit(name, input, size, channels=None, act=ReluActivation()):
    conv = img_conv_layer(name=name + '_conv', input=input, filter_size=size, num_filters=4,
                          num_channels=channels, padding=(size - 1) / 2, act=LinearActivation(),
                          bias_attr=False)
    return batch_norm_layer(name=name + '_bn', input=conv, act=act, use_global_stats=True)


stem = unit('stem', data_layer('input', 3 * 6 * 6), 3, 3)
joined = addto_layer(input=[stem, unit('block', stem, 3, act=LinearActivation())], act=ReluActivation())
pooled = img_pool_layer(input=joined, pool_size=6, stride=1, pool_type=AvgPooling())
output = fc_layer(name='output', input=pooled, size=5, act=SoftmaxActivation())
if get_config_arg('is_test', bool, False):
    classification_cost(input=output, label=data_layer('label', 1))
