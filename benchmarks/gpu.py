#!/usr/bin/env python3
"""Training steps of Sampan beside PyTorch on one GPU, at equal precision.

Run it with the Python that has sampan installed. Exit status 1 means that a goal was missed.
"""

import argparse
import json
import sys

import report
from compare import run_script
from workloads import ON_GPU

PRECISIONS = ("float32", "tf32")


def fastest(python, system, jobs):
    """Return the system's description, and for each job its best variant and a step's seconds."""
    (name, times), _ = run_script(python, "time_gpu.py", system, json.dumps(jobs))
    return name, [min(variants.items(), key=lambda item: item[1]) for variants in times]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=", ".join(ON_GPU))
    parser.add_argument("--peer", required=True, help="a Python with PyTorch for CUDA")
    args = parser.parse_args()

    keys = [(name, precision) for name in args.names or ON_GPU for precision in PRECISIONS]
    jobs = [{**ON_GPU[name], "precision": precision} for name, precision in keys]
    card, ours = fastest(sys.executable, "sampan", jobs)
    peer, theirs = fastest(args.peer, "pytorch", jobs)

    missed, results = [], {}
    for (name, precision), (_, own), (variant, other) in zip(keys, ours, theirs, strict=True):
        results.setdefault(name, []).append((own, other))
        goal = ON_GPU[name]["goal"]
        print(
            f"{name:12} {precision:8} sampan {own * 1e3:7.2f} ms  pytorch {other * 1e3:7.2f} ms "
            f"({variant})  {other / own:.2f}x, goal {goal}x"
        )
        if other / own < goal:
            missed.append(f"{name} in {precision} {other / own:.2f}x of {goal}x")
    if not args.names:
        report.record_gpu(results, PRECISIONS, card, peer)
    print("missed: " + "; ".join(missed) if missed else "every goal met")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
