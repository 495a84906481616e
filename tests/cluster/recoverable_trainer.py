"""The trainer of the fault-tolerant test jobs.

It notes every sample that it is given in a file of its own, and stops before the first pass that
begins once a file named `stop` exists.
"""

import argparse
import contextlib
import os
import signal
import time

import sampan as paddle

WORDS = 40


class StoppedError(Exception):
    pass


def line_model():
    """Learns y = 2x from a weight of 0."""
    x, y = (paddle.layer.data(name, paddle.data_type.dense_vector(1)) for name in "xy")
    weight = paddle.attr.Param(name="w", initial_mean=0, initial_std=0)
    guess = paddle.layer.fc(x, 1, paddle.activation.Linear(), param_attr=weight, bias_attr=False)
    rule = paddle.optimizer.Momentum(momentum=0, learning_rate=0.1)
    return paddle.layer.square_error_cost(guess, y), rule, lambda number: ([1.0], [2.0])


def table_model():
    """Learns which words are odd, in a sparse table under a dense layer."""
    words = paddle.layer.data("words", paddle.data_type.integer_value_sequence(WORDS))
    label = paddle.layer.data("label", paddle.data_type.integer_value(2))
    table = paddle.attr.Param(name="table", sparse_update=True)
    rows = paddle.layer.pooling(
        paddle.layer.embedding(words, 4, param_attr=table), paddle.pooling.Sum()
    )
    guess = paddle.layer.fc(rows, 2, paddle.activation.Softmax())
    rule = paddle.optimizer.Adam(learning_rate=0.05, lazy=True)
    return paddle.layer.classification_cost(guess, label), rule, lambda n: ([n % WORDS], n % 2)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("endpoints")
    parser.add_argument("--model", default="table")
    parser.add_argument("--passes", type=int, default=10**9)
    parser.add_argument("--stall-at", type=int, help="hang in this batch, until SIGUSR1")
    parser.add_argument("--batch-seconds", type=float, default=0)
    options = parser.parse_args()
    passes, resumed = [], []
    signal.signal(signal.SIGUSR1, lambda *_: resumed.append(True))

    cost, rule, sample_of = {"line": line_model, "table": table_model}[options.model]()
    numbers = paddle.reader.creator.cloud_reader("data/n-*", options.endpoints, 60)
    parameters = paddle.parameters.create(cost)
    trainer = paddle.trainer.SGD(
        cost, parameters, rule, is_local=False, pserver_spec=options.endpoints, use_etcd=True
    )

    def samples():
        with open(f"samples-{os.getpid()}", "a", buffering=1) as notes:
            for number in numbers():
                print(passes[-1], number, file=notes)
                yield sample_of(number)

    def handle(event):
        if isinstance(event, paddle.event.BeginPass):
            passes.append(event.pass_id)
            if os.path.exists("stop"):
                raise StoppedError
        elif isinstance(event, paddle.event.EndIteration):
            time.sleep(options.batch_seconds)
            if event.batch_id == options.stall_at and not resumed:
                print("stalled at cost", event.cost)
                while not resumed:
                    time.sleep(0.05)

    with contextlib.suppress(StoppedError):
        trainer.train(paddle.batch(samples, 2), options.passes, handle)
    every = [sample_of(number) for number in range(WORDS)]
    print("final cost", trainer.test(lambda: [every]).cost)


if __name__ == "__main__":
    main()
