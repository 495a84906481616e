"""A saved model has neither the cost nor the optimizer, and is in test mode."""

import os

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    p = layers.fc(layers.dropout(layers.batch_norm(t.rows("x", 4, lod=1)), 0.4), 3, act="softmax")
    extra = layers.fc(p, 3, act="softmax")
    fluid.optimizer.Adam().minimize(
        layers.mean(layers.cross_entropy(extra, t.ids("label", 3, lod=1)))
    )
    t.saved = "model"
    t.save_model(["x"], [p])
    t.note("files", sorted(os.listdir("model")))
    with fluid.scope_guard(fluid.core.Scope()):
        program, feeds, targets = fluid.io.load_inference_model("model", t.exe)
        t.note("feeds", feeds)
        t.run("loaded", targets, 0, program, feeds)
