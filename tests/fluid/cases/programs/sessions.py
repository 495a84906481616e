"""The next item of a session, ranked against sampled ones that come as more ids in each step."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    attr = fluid.ParamAttr(name="table", learning_rate=2.0)
    items = layers.embedding(t.ids("items", 9, lod=1), [9, 3], is_sparse=True, param_attr=attr)
    state = layers.dynamic_gru(layers.fc(items, 9, bias_attr=False), 3)
    candidates = layers.sequence_reshape(t.ids("candidates", 9, lod=1, shape=[4]), 1)
    vectors = layers.embedding(candidates, [9, 3], is_sparse=True, param_attr=attr)
    states = layers.sequence_reshape(layers.expand(state, [1, 4]), 3)
    scores = layers.reduce_sum(layers.elementwise_mul(states, vectors), dim=1, keep_dim=True)
    scores = layers.sequence_reshape(scores, 4)
    cost = layers.bpr_loss(scores, t.ids("position", 4, lod=1))
    t.train(layers.reduce_sum(cost), [scores], fluid.optimizer.Adagrad(0.1, 1e-3))
