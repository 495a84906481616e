"""The CRF's cost and best path, with a rate of its own for the transitions."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    scores, tags = t.rows("x", 4, lod=1), t.ids("tag", 4, lod=1)
    costs = layers.linear_chain_crf(scores, tags, fluid.ParamAttr(name="crfw", learning_rate=0.5))
    path = layers.crf_decoding(scores, fluid.ParamAttr(name="crfw"))
    right = layers.crf_decoding(scores, fluid.ParamAttr(name="crfw"), label=tags)
    t.train(layers.mean(costs), [costs, path, right], fluid.optimizer.SGD(0.3))
