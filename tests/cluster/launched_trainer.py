"""The program that the tests of `sampan launch` start: one step on a line, or an endless wait."""

import io
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import sampan as paddle
from sampan import cluster, data_type, layer


def train():
    x, y = (layer.data(name, data_type.dense_vector(1)) for name in "xy")
    in_pod = "POD_NAME" in os.environ
    weight = paddle.attr.Param(name="w", initial_std=0.0, sparse_update=in_pod)
    output = layer.fc(x, 1, act=paddle.activation.Linear(), param_attr=weight, bias_attr=False)
    cost = layer.square_error_cost(output, y)
    parameters = paddle.parameters.create(cost)
    rule = paddle.optimizer.Momentum(0, learning_rate=0.1)
    samples = paddle.reader.shard(lambda: [([1], [1]), ([1], [2])])
    trainer = paddle.trainer.SGD(cost, parameters, rule, is_local=False)
    trainer.train(paddle.batch(samples, 2))
    if in_pod and cluster.rank() == 0:  # saving needs the server of a pod whose trainer has ended
        while "Waiting for trainer 0 to finish" not in Path("output/node_1/server.log").read_text():
            time.sleep(0.05)
        trainer.save_parameter_to_tar(io.BytesIO())
    return round(parameters["w"].item(), 4)


def linger(folder):
    """Ignore SIGTERM, like the child that this starts, and leave both their ids."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    child = subprocess.Popen(["sleep", "600"])
    Path(folder, f"{os.getpid()}.pid").touch()
    Path(folder, f"{child.pid}.pid").touch()
    if cluster.rank() == 1 and "fail" in sys.argv:
        while len(list(Path(folder).glob("*.pid"))) < 4:
            time.sleep(0.05)
        sys.exit(7)
    time.sleep(600)


if __name__ == "__main__":
    if sys.argv[1:2] == ["linger"]:
        linger(sys.argv[2])
    report = {"w": train(), "arguments": sys.argv[1:], "note": os.environ.get("NOTE")}
    report["data"] = sorted(os.listdir("data")) if os.path.isdir("data") else None
    sys.stdout.write(f"rank {cluster.rank()} of {cluster.size()}: {json.dumps(report)}\n")
