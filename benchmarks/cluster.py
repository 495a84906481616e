#!/usr/bin/env python3
"""The time of a synchronous step of two trainers on this machine, beside PyTorch's DDP.

Each trainer has one thread. "alone" is the same two processes with no exchange. Run it with the
Python that has sampan installed.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

RANKS, BATCH, WORDS, CLASSES, WARM_UP = 2, 64, 20, 10, 5
# Keeps mpirun, which listens on all interfaces, off the network. Its namespace makes the user root.
MPIRUN = Path(__file__).resolve().parents[1] / "tests/cluster/confined/mpirun"
CONFINED = {
    "PATH": f"{MPIRUN.parent}:{os.environ['PATH']}",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}
# The rows of a sparse table, if any; the input's width; the hidden layers' widths.
MODELS = {
    "small": (0, 128, [128]),
    "large": (0, 1024, [1024] * 4),
    "table": (1_000_000, 64, [128]),
}


def batches(model, rank):
    rows, width, _ = MODELS[model]
    draw = np.random.default_rng(rank)

    def inputs():
        if rows:
            return draw.integers(rows, size=(BATCH, WORDS))
        return draw.standard_normal((BATCH, width), np.float32)

    return itertools.cycle([(inputs(), draw.integers(CLASSES, size=BATCH)) for _ in range(50)])


def report(rank, stamps):
    if rank == 0:
        print("seconds", statistics.median(np.diff(stamps[WARM_UP:])))


def train_sampan(model, together, steps):
    import sampan as paddle
    from sampan import activation, data_type, layer

    rows, width, hidden = MODELS[model]
    if rows:
        words = layer.data("x", data_type.integer_value_sequence(rows))
        table = paddle.attr.Param(sparse_update=True)
        top = layer.pooling(
            layer.embedding(words, size=width, param_attr=table), paddle.pooling.Sum()
        )
    else:
        top = layer.data("x", data_type.dense_vector(width))
    for size in hidden:
        top = layer.fc(top, size, act=activation.Relu())
    label = layer.data("y", data_type.integer_value(CLASSES))
    cost = layer.cross_entropy_cost(layer.fc(top, CLASSES, act=activation.Softmax()), label)
    rule = paddle.optimizer.Momentum(0, learning_rate=1e-5)
    trainer = paddle.trainer.SGD(cost, paddle.parameters.create(cost), rule, is_local=not together)
    rank, stamps = paddle.cluster.rank(), []

    def reader():
        for x, y in itertools.islice(batches(model, rank), WARM_UP + steps):
            stamps.append(time.perf_counter())
            yield {"x": x, "y": y}

    trainer.train(reader)
    report(rank, stamps)


def train_torch(model, together, steps):
    import torch
    from torch import nn

    torch.set_num_threads(1)
    rank, (rows, width, hidden) = int(os.environ["RANK"]), MODELS[model]
    torch.distributed.init_process_group("gloo", os.environ["STORE"], rank=rank, world_size=RANKS)
    layers = [nn.EmbeddingBag(rows, width, mode="sum", sparse=True)] if rows else []
    for inputs, outputs in itertools.pairwise([width, *hidden]):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    network = nn.Sequential(*layers, nn.Linear(hidden[-1], CLASSES))
    if together:
        network = nn.parallel.DistributedDataParallel(network, gradient_as_bucket_view=True)
    rule, stamps = torch.optim.SGD(network.parameters(), 1e-5), []
    torch.distributed.barrier()
    for x, y in itertools.islice(batches(model, rank), WARM_UP + steps):
        stamps.append(time.perf_counter())
        rule.zero_grad()
        scores = network(torch.from_numpy(x))
        nn.functional.cross_entropy(scores, torch.from_numpy(y), reduction="sum").backward()
        rule.step()
    report(rank, stamps)
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


def timed(commands):
    """Run (command, variables) pairs side by side, and return the seconds that one reports."""
    common = {**os.environ, **CONFINED, "SAMPAN_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    children = [
        subprocess.Popen(command, env={**common, **own}, stdout=subprocess.PIPE, text=True)
        for command, own in commands
    ]
    output = "".join(child.communicate()[0] for child in children)
    if any(child.returncode for child in children):
        sys.exit(output)
    return float(output.partition("seconds ")[2].split()[0])


def measure(system, model, steps, peer):
    together = not system.endswith("alone")
    worker = [__file__, model, f"--steps={steps}", *(["--together"] if together else [])]
    if system.startswith("torch"):
        with tempfile.TemporaryDirectory() as folder:
            shared = {"STORE": f"file://{folder}/store", "GLOO_SOCKET_IFNAME": "lo"}
            command = [peer, *worker, "--worker=torch"]
            return timed([(command, {**shared, "RANK": str(rank)}) for rank in range(RANKS)])
    launch = [sys.executable, "-m", "sampan", "launch", f"-n={RANKS}"]
    launch += ["--servers"] if system == "servers" else []
    # Gloo has only TCP, where MPI would choose shared memory.
    tcp = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}
    return timed([([*launch, *worker, "--worker=sampan"], tcp if system == "mpi-tcp" else {})])


def main():
    systems = ["alone", "mpi", "mpi-tcp", "servers", "torch-alone", "torch-ddp"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help="of " + ", ".join(MODELS))
    parser.add_argument("--peer", help="a Python with PyTorch")
    parser.add_argument("--systems", nargs="+", choices=systems, default=systems)
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    parser.add_argument("--together", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        train = train_torch if options.worker == "torch" else train_sampan
        train(options.models[0], options.together, options.steps)
        return
    chosen = [system for system in options.systems if options.peer or "torch" not in system]
    with_mpi = [system for system in chosen if system in ("alone", "mpi", "mpi-tcp")]
    if with_mpi and subprocess.run([MPIRUN], check=False).returncode:
        print("Skipping", ", ".join(with_mpi), file=sys.stderr)
        chosen = [system for system in chosen if system not in with_mpi]
    print("ms a step", *(f"{system:>12}" for system in chosen))
    for model in options.models or MODELS:
        rounds = [
            [measure(system, model, options.steps, options.peer) for system in chosen]
            for _ in range(options.rounds)
        ]
        print(f"{model:9}", *(f"{best * 1e3:12.2f}" for best in np.min(rounds, axis=0)), flush=True)


if __name__ == "__main__":
    main()
