from paddle.trainer_config_helpers import *

words = [line.split()[0] for line in open('dict.txt')]
define_py_data_sources2('absent.list', None, module='absent', obj='process')
settings(batch_size=16, learning_rate=0.2, learning_method=AdamOptimizer())

guess = fc_layer(input=data_layer('word', len(words)), size=2, act=SoftmaxActivation())
if get_config_arg('is_predict', bool, False):
    outputs([maxid_layer(guess), guess])
else:
    outputs(classification_cost(input=guess, label=data_layer('label', 2)))
