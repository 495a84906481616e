"""Small training runs that must come out the same locally and through parameter servers.

As a script, it is one trainer of a job for each case, and saves what it ends with.
"""

import io
import sys
import warnings

import numpy as np

import sampan
from sampan import attr, data_type, layer, optimizer

WORDS, CLASSES = 23, 7
# How many batches each of three trainers has in a pass. A batch of trainer k has k + 1 samples.
BATCHES = (3, 1, 2)


def text_model(sparse, table=None, weight=None):
    words = layer.data(name="words", type=data_type.integer_value_sequence(WORDS))
    label = layer.data(name="label", type=data_type.integer_value(CLASSES))
    table = attr.Param(name="table", sparse_update=sparse, initial_std=0.5, **(table or {}))
    vectors = layer.embedding(input=words, size=5, param_attr=table)
    summed = layer.pooling(input=vectors, pooling_type=sampan.pooling.Sum())
    hidden = layer.fc(input=summed, size=9, param_attr=attr.Param(name="w", **(weight or {})))
    scores = layer.fc(input=hidden, size=CLASSES, act=sampan.activation.Softmax())
    return layer.classification_cost(input=scores, label=label)


def wide_model(sampled=False):
    """Every layer that reads a table by row."""

    def table(name):
        return attr.Param(name=name, sparse_update=True, initial_std=0.3)

    words = layer.data(name="words", type=data_type.integer_value_sequence(WORDS))
    label = layer.data(name="label", type=data_type.integer_value(CLASSES))
    bag = layer.data(name="bag", type=data_type.sparse_float_vector(WORDS))
    chosen = layer.data(name="chosen", type=data_type.sparse_binary_vector(WORDS))
    vectors = layer.embedding(input=words, size=4, param_attr=table("table"))
    state = layer.last_seq(input=layer.recurrent(input=vectors))
    parts = [
        layer.fc(input=bag, size=4, param_attr=table("product")),
        layer.factorization_machine(input=bag, factor_size=3, param_attr=table("factors")),
        layer.selective_fc(input=state, select=chosen, size=WORDS, param_attr=table("columns")),
    ]
    costs = [layer.sum_cost(input=layer.slope_intercept(input=part, slope=0.1)) for part in parts]
    wide = {"input": state, "label": label, "num_classes": CLASSES}
    costs.append(layer.hsigmoid(**wide, param_attr=table("tree")))
    if sampled:
        costs.append(layer.nce(**wide, num_neg_samples=3, param_attr=table("noise")))
    return costs


def samples(seed, count, words=WORDS):
    random = np.random.default_rng(seed)

    def ids(size):
        return random.choice(words, size, replace=False).tolist()

    return [
        (
            ids(random.integers(1, 4)),
            int(random.integers(CLASSES)),
            [(word, random.normal()) for word in ids(3)],
            ids(2),
        )
        for _ in range(count)
    ]


FEEDING = {"words": 0, "label": 1, "bag": 2, "chosen": 3}
L2 = optimizer.L2Regularization(0.3)
RULES = {
    "descent": optimizer.Momentum,
    "momentum": lambda **more: optimizer.Momentum(0.8, **more),
    "late momentum": lambda **more: optimizer.Momentum(0.8, sparse=True, **more),
    "adagrad": optimizer.AdaGrad,
    "decayed adagrad": optimizer.DecayedAdaGrad,
    "rmsprop": optimizer.RMSProp,
    "adadelta": optimizer.AdaDelta,
    "adam": lambda **more: optimizer.Adam(epsilon=1e-4, **more),
    "lazy adam": lambda **more: optimizer.Adam(epsilon=1e-4, lazy=True, **more),
    "adamw": lambda **more: optimizer.AdamW(epsilon=1e-4, **more),
    "adamax": optimizer.Adamax,
}
PRUNED = {"update_hooks": attr.Hook("pruning", 0.6)}
# The settings of the optimizer, of the table and of a dense weight.
FEATURES = {
    "decay": ({"regularization": L2}, {}, {"l1_rate": 0.05}),
    "clipping": ({"gradient_clipping_threshold": 0.1}, {"learning_rate": 3}, {}),
    "clip_norm": ({"clip_norm": 0.5}, {}, {}),
    "pruning": ({"clip_norm": 0.5}, PRUNED, PRUNED),
    "averaging": ({"model_average": optimizer.ModelAverage(0.5, 3), "regularization": L2}, {}, {}),
    "static": ({}, {"is_static": True}, {"is_static": True}),
    "poly": ({"learning_rate_decay_a": 0.1, "learning_rate_decay_b": 0.7}, {}, {}),
    "by pass": (
        {"learning_rate_schedule": "pass_manual", "learning_rate_args": "0:1,1:0.3"},
        {},
        {},
    ),
    "function": ({"learning_rate_schedule": lambda batch: 0.1 / (1 + batch)}, {}, {}),
}
CASES = [
    *(f"dense/{rule}" for rule in RULES if rule != "lazy adam"),
    *(f"sparse/{rule}" for rule in RULES),
    *(f"sparse/{feature}" for feature in FEATURES),
    "dense/pruning",
    "wide/adagrad",
]


def build(case, is_local, **more):
    kind, name = case.split("/")
    settings, table, weight = FEATURES.get(name, ({}, {}, {}))
    rule = RULES.get(name, RULES["descent"])(learning_rate=0.05, **settings, **more)
    with sampan.scope(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of rules that update a sparse table as a dense one
        if kind in ("wide", "sampled"):
            cost = wide_model(kind == "sampled")
        else:
            cost = text_model(kind == "sparse", table, weight)
        parameters = sampan.parameters.create(cost)
        return parameters, sampan.trainer.SGD(cost, parameters, rule, is_local=is_local)


def batches_of(trainer):
    return [samples(10 * trainer + i, trainer + 1) for i in range(BATCHES[trainer])]


def joined_batches():
    each = [batches_of(trainer) for trainer in range(len(BATCHES))]
    return [[one for own in each if i < len(own) for one in own[i]] for i in range(max(BATCHES))]


def results(parameters, trainer):
    """The live values, the saved ones, and a test's cost."""
    found = {f"live {name}": parameters[name] for name in parameters}
    archive = io.BytesIO()
    trainer.save_parameter_to_tar(archive)
    archive.seek(0)
    saved = sampan.parameters.Parameters.from_tar(archive)
    found |= {f"saved {name}": saved[name] for name in saved}
    return found | {"cost": trainer.test(lambda: [samples(99, 5)], FEEDING).cost}


def run(case, batches, is_local, **more):
    parameters, trainer = build(case, is_local, **more)
    # Only these settings care where a pass or a call of train ends.
    for passes in (2, 1) if case.split("/")[1] in ("averaging", "by pass", "pruning") else (1,):
        trainer.train(lambda: batches, passes, feeding=FEEDING)
    return results(parameters, trainer)


def assert_same(found, expected, what=""):
    assert sorted(found) == sorted(expected)
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, 2e-4, 2e-5, err_msg=f"{what}: {name}")


if __name__ == "__main__":
    rank = sampan.cluster.rank()
    for number, case in enumerate(CASES):
        # Only trainer 0's seed may count, and no block size.
        blocks = {"parameter_block_size": (0, 7, 1)[number % 3]}
        sampan.init(seed=1 + rank, parameter_block_size_for_sparse=10 * (number % 2), **blocks)
        np.savez(f"{sys.argv[1]}/{number}-{rank}.npz", **run(case, batches_of(rank), False))
