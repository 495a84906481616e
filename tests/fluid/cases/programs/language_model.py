"""The next word at each step, from ids that `fluid.data` declares, saved and loaded again."""

import paddle.fluid as fluid
from paddle.fluid import layers


def case(t):
    for name in ("words", "next"):
        t.source(name, [1], "int64", lambda random, size: random.randint(0, 7, size), lod=1)
    words, following = (fluid.data(x, [None, 1], "int64", lod_level=1) for x in ("words", "next"))
    rows = fluid.embedding(words, [7, 3])
    p = layers.fc(layers.dynamic_gru(layers.fc(rows, 6), 2), 7, act="softmax")
    cost = layers.mean(layers.cross_entropy(p, following))
    t.train(cost, [rows], fluid.optimizer.RMSProp(layers.noam_decay(64, 4), epsilon=1e-3))
    fluid.io.save_inference_model(
        "model", ["words", "next"], [cost, p], t.exe, model_filename="m", params_filename="p"
    )
    with fluid.scope_guard(fluid.Scope()):
        program, feeds, targets = fluid.io.load_inference_model("model", t.exe, "m", "p")
        t.note("targets", [x.name for x in targets])
        t.run("loaded", targets, 1, program, feeds)
