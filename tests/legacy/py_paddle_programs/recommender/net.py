from paddle.trainer_config_helpers import *
from fields import FIELDS

settings(batch_size=4, learning_rate=0.02, learning_method=AdamOptimizer())
towers = {}
for side in ['user', 'film']:
    parts = []
    for name, kind in FIELDS[side]:
        part = data_layer('%s_%s' % (side, name), kind.dim)
        if name != 'genres':
            part = embedding_layer(input=part, size=4)
        if name == 'title':
            part = text_conv_pool(input=part, context_len=3, hidden_size=4)
        parts.append(part)
    towers[side] = fc_layer(input=parts, size=4)

score = cos_sim(a=towers['film'], b=towers['user'], scale=5)
if get_config_arg('is_predict', bool, False):
    outputs(score)
else:
    outputs(regression_cost(input=score, label=data_layer('rating', 1)))
