"""Time one Fluid workload on whichever `paddle` is installed. It must also run on Python 3.7.

usage: time_fluid.py WORKLOAD SECONDS
It prints, as JSON, the milliseconds for a batch and a result by which systems can be compared.
"""

import json
import re
import sys
import time
import zlib
from pathlib import Path

import numpy as np
import paddle.fluid as fluid
from paddle.fluid import layers

HERE = Path(__file__).resolve().parent
VOCABULARY, WIDTH, BATCH, BATCHES = 10000, 128, 64, 8


def lac(batch_size):
    """LAC's own `run`, with its work on the text, over the sentences of the Chinese manual."""
    from LAC import LAC

    text = (HERE.parent / "docs" / "start.zh-CN.md").read_text(encoding="utf-8")
    pieces = re.findall("[\u4e00-\u9fff\uff0c\u3001]{8,}", text)
    sentences = [pieces[i % len(pieces)] for i in range(2 * BATCH)]
    batches = [sentences[i : i + batch_size] for i in range(0, len(sentences), batch_size)]
    model = LAC(mode="lac")
    return model.run, batches, zlib.crc32(json.dumps(model.run(sentences)).encode())


def dynamic_rnn():
    """A sentence classifier whose LSTM is written out in a DynamicRNN, under Adam."""
    words = layers.data("words", [1], dtype="int64", lod_level=1)
    label = layers.data("label", [1], dtype="int64")
    rows, rnn = layers.embedding(words, [VOCABULARY, WIDTH], is_sparse=True), layers.DynamicRNN()
    with rnn.block():
        word, hidden, cell = (
            rnn.step_input(rows),
            rnn.memory(shape=[WIDTH]),
            rnn.memory(shape=[WIDTH]),
        )
        kept, taken, shown, new = (
            layers.fc([word, hidden], WIDTH, act=act) for act in ["sigmoid"] * 3 + ["tanh"]
        )
        new_cell = kept * cell + taken * new
        new_hidden = shown * layers.tanh(new_cell)
        rnn.update_memory(cell, new_cell)
        rnn.update_memory(hidden, new_hidden)
        rnn.output(new_hidden)
    p = layers.fc(layers.sequence_last_step(rnn()), 2, act="softmax")
    cost = layers.mean(layers.cross_entropy(p, label))
    fluid.optimizer.Adam(1e-3).minimize(cost)

    place, random = fluid.CPUPlace(), np.random.RandomState(1)
    exe, program = fluid.Executor(place), fluid.default_main_program()
    exe.run(fluid.default_startup_program())
    for x in program.global_block().all_parameters():
        values = random.uniform(-0.1, 0.1, x.shape).astype("float32")
        fluid.global_scope().find_var(x.name).get_tensor().set(values, place)
    lengths = json.loads((HERE / "lengths.json").read_text())["sentences"]
    samples = [(random.randint(0, VOCABULARY, n), [n % 2]) for n in lengths[: BATCH * BATCHES]]
    feeder = fluid.DataFeeder([words, label], place)
    feeds = [feeder.feed(samples[i : i + BATCH]) for i in range(0, len(samples), BATCH)]

    def step(feed):
        return exe.run(program, feed, [cost])[0].item()

    return step, feeds, step(feeds[0])


WORKLOADS = {"lac-1": lambda: lac(1), "lac-64": lambda: lac(BATCH), "dynamic-rnn": dynamic_rnn}


def main(name, seconds):
    run, batches, result = WORKLOADS[name]()
    best, end, rounds = np.full(len(batches), np.inf), time.perf_counter() + float(seconds), 0
    while rounds < 2 or time.perf_counter() < end:
        rounds += 1
        for index, batch in enumerate(batches):
            start = time.perf_counter()
            run(batch)
            best[index] = min(best[index], time.perf_counter() - start)
    print(json.dumps({"milliseconds": 1000 * best.mean(), "result": result}))


if __name__ == "__main__":
    main(*sys.argv[1:])
