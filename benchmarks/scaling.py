#!/usr/bin/env python3
"""How Sampan's step grows with threads, length and batch, and how soon a program starts."""

import json
import os
import subprocess
import sys
import time

from compare import ENV, timed
from workloads import WORKLOADS

ROUNDS = 2
START = """
import sampan as paddle
words = paddle.layer.data("words", paddle.data_type.integer_value_sequence(30000))
summary = paddle.networks.bidirectional_lstm(paddle.layer.embedding(words, 128), 256)
scores = paddle.layer.fc(summary, 2, paddle.activation.Softmax())
"""


def best_runs(*settings):
    """Take turns with the settings, each a workload and a number of threads."""
    runs = [[] for _ in settings]
    for _ in range(ROUNDS):
        for found, (w, threads) in zip(runs, settings, strict=True):
            ENV["SAMPAN_NUM_THREADS"] = str(threads)
            found.append(timed(sys.executable, "time_v2.py", "sampan", json.dumps(w)))
    return [min(found) for found in runs]


def threads(cores):
    print(f"ms a step on 1, {cores} and {8 * cores} threads")
    for name, sizes in WORKLOADS.items():
        w = {**sizes, "steps": max(2, sizes["steps"] // 4)}
        one, all_cores, surplus = best_runs((w, 1), (w, cores), (w, 8 * cores))
        times = " ".join(f"{run.seconds * 1e3:8.1f}" for run in (one, all_cores, surplus))
        print(
            f"{name:12} {times}  speed-up {one.seconds / all_cores.seconds:.2f}x, "
            f"surplus threads {surplus.seconds / all_cores.seconds - 1:+.0%}",
            flush=True,
        )


def growth(cores):
    print("ms a step and MiB: a small batch, ten times its length, ten times its samples")
    for name in ("lstm-fixed", "custom-cell", "tagger-crf", "ctr-sparse", "mobilenet"):
        w = {**WORKLOADS[name], "steps": 2}
        w["batch"] //= 4
        longer = [{**w, "ids": 10 * w["ids"]}] if "ids" in w else []
        if "lengths" in w:
            w["lengths"] = 40
            longer = [{**w, "lengths": 400}]
        runs = best_runs(*((each, cores) for each in (w, *longer, {**w, "batch": 10 * w["batch"]})))
        figures = [f"{run.seconds * 1e3:8.1f} {run.mebibytes:5.0f}" for run in runs]
        print(f"{name:12} {figures[0]} {figures[1] if longer else '':14} {figures[-1]}", flush=True)


def seconds_to_run(code):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", code], check=True)
    return time.perf_counter() - start


def start_up():
    programs = {"Python": "", "NumPy": "import numpy", "layers": START}
    programs["parameters"] = START + "paddle.parameters.create(scores)"
    for name, code in programs.items():
        print(f"{name:12} {min(seconds_to_run(code) for _ in range(5)):8.3f} s from start to exit")


if __name__ == "__main__":
    start_up()
    threads(len(os.sched_getaffinity(0)))
    growth(len(os.sched_getaffinity(0)))
