"""The operations in a training step's matrix products, counted as the networks define them.

A shortcut that does less, such as Winograd's, still gets credit for all of them.
"""

import workloads

# A multiply-add is two operations, and the backward pass has two products for each forward one.
PER_MULTIPLY_ADD = 6


def words(batch, column=0):
    return sum(len(sample[column]) for sample in batch)


def lstm(w, batch):
    return words(batch) * (w["embed"] + 3 * w["hidden"]) * 4 * w["hidden"]


def cell(w, batch):
    return words(batch) * (w["embed"] + w["hidden"]) * 2 * w["hidden"]


def both_grus(w):
    return 2 * (w["embed"] + w["hidden"]) * 3 * w["hidden"]


def tagger(w, batch):
    return words(batch) * (both_grus(w) + 2 * w["hidden"] * w["tags"])


def seq2seq(w, batch):
    size = w["hidden"]
    decoder = size * size + (3 * size + w["embed"]) * 3 * size + size * w["vocab"]
    return words(batch) * (both_grus(w) + 2 * size * size) + words(batch, 1) * decoder


def ctr(w, batch):
    return len(batch) * (w["embed"] + 13 + w["hidden"] + 2) * w["hidden"]


def resnet(w, batch):
    # Each stage halves the side and doubles the channels, so its layers cost the same.
    layers = 16 * 9 + 2 * (9 + 1) / 2
    return len(batch) * w["side"] ** 2 * w["width"] * (27 + layers * w["width"])


def mobilenet(w, batch):
    side, channels = w["side"] // 2, w["width"]
    total = side * side * 27 * channels
    for multiple, stride in workloads.MOBILENET_BLOCKS:
        side //= stride
        total += side * side * channels * (9 + multiple * w["width"])
        channels = multiple * w["width"]
    return len(batch) * total


def operations_per_step(w):
    batches = workloads.batches(w)[workloads.WARM_UP :]
    count = globals()[w["model"]]
    return PER_MULTIPLY_ADD * sum(count(w, batch) for batch in batches) / len(batches)
