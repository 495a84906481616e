"""Saved by the original: stacked GRUs and a CRF, run by the executor and by the predictor."""

import numpy as np
import paddle.fluid as fluid
from paddle.fluid import layers


def make(t):
    x = layers.embedding(t.ids("words", 9, lod=1), [9, 4], param_attr="word_emb")
    for _ in range(2):
        x = layers.concat(
            [layers.dynamic_gru(layers.fc(x * 3, 6), 2, is_reverse=back) for back in (False, True)],
            axis=1,
        )
    scores = layers.scale(layers.fc(x, 5, bias_attr=False), 8.0)
    layers.create_parameter([7, 5], "float32", name="crfw")
    t.save_model(["words"], [layers.crf_decoding(scores, fluid.ParamAttr(name="crfw"))], spread=1.5)


def case(t):
    t.ids("words", 9, lod=1)
    t.run_model()
    config = fluid.core.AnalysisConfig(t.saved)
    config.disable_glog_info()
    words = fluid.core.PaddleTensor(np.array([3, 1, 4, 1, 5, 8, 2], "int64"))
    words.lod, words.shape = [[0, 4, 7]], [7, 1]
    (tags,) = fluid.core.create_paddle_predictor(config).run([words])
    t.note("predictor", [tags.data.int64_data(), tags.lod, tags.shape])
