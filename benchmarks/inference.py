#!/usr/bin/env python3
"""Inference time of Sampan beside ONNX Runtime and PyTorch, with the same weights and samples.

Run it with a Python that has sampan, onnx and onnxruntime. Exit status 1 means that outputs
differ or a goal was missed.
"""

import argparse
import itertools
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

import report
from compare import run_script

# The wanted ratio of ONNX Runtime's time to Sampan's.
GOALS = {"lstm-short": 1.3, "tagger-crf": 1.3, "mobilenet": 1.0}
SYSTEMS = ("sampan", "onnxruntime", "pytorch")
TOLERANCE = 1e-4


def measure(args, folder):
    """Return {system: {"workload/batch": (seconds, variant)}}, and the outputs that differ."""
    job = {key: getattr(args, key) for key in ("names", "batches", "threads", "seconds")}
    job = json.dumps({**job, "folder": folder})
    run_script(sys.executable, "time_inference.py", "prepare", job)
    times, wrong = {}, []
    for system in list(args.systems) * args.rounds:
        for python in args.peer if system == "pytorch" else [sys.executable]:
            best = times.setdefault(system, {})
            reported, _ = run_script(python, "time_inference.py", system, job)
            for case, found in reported.items():
                best[case] = min(tuple(found), best.get(case, tuple(found)))
            for name in args.names:
                expected = np.load(Path(folder, f"{name}.expected.npy"))
                seen = np.load(Path(folder, f"{name}.seen.npy"))
                if not (error := np.abs(seen - expected).max()) <= TOLERANCE:
                    wrong.append(f"{name} differs by {error:.1e} in {system}")
    return times, sorted(set(wrong))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help="of " + ", ".join(GOALS))
    parser.add_argument(
        "--peer", action="append", default=[], help="a Python with PyTorch; may be repeated"
    )
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS)
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 32])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], help="the best counts")
    parser.add_argument("--seconds", type=float, default=0.3, help="for each variant of each case")
    parser.add_argument("--rounds", type=int, default=3, help="how often the systems take turns")
    parser.add_argument("--record", action="store_true", help="write the manual's table and chart")
    args = parser.parse_args()
    options = ("systems", "batches", "threads")
    is_standard = not args.names and all(getattr(args, o) == parser.get_default(o) for o in options)
    if "pytorch" in args.systems and not args.peer:
        parser.error("pytorch needs --peer; or leave it out of --systems")
    args.names = args.names or list(GOALS)
    if unknown := set(args.names) - set(GOALS):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")

    with tempfile.TemporaryDirectory() as folder:
        times, wrong = measure(args, folder)
    missed = []
    for name in args.names:
        for batch in args.batches:
            case = f"{name}/{batch}"
            line = f"{name:10} batch {batch:2}"
            for system, best in times.items():
                line += f"  {system} {best[case][0] * 1e3:7.3f} ms ({best[case][1]})"
                if system == "sampan" or "sampan" not in times:
                    continue
                ratio = best[case][0] / times["sampan"][case][0]
                line += f" {ratio:.2f}x"
                if system == "onnxruntime" and ratio < GOALS[name]:
                    missed.append(f"{name} at batch {batch} {ratio:.2f}x of {GOALS[name]}x")
            print(line)
    if wrong:
        print("wrong: " + "; ".join(wrong))
    elif others := [system for system in times if system != "sampan"]:
        print(f"the outputs of {' and '.join(others)} agree with Sampan's")
    if args.record and is_standard and not wrong:
        cases = itertools.product(args.names, args.batches)
        report.record_inference(
            {(n, b): [times[s][f"{n}/{b}"][0] for s in SYSTEMS] for n, b in cases}
        )
    elif args.record:
        print("The manual keeps its table: that needs an unchanged run of everything.")
    if times.keys() >= {"sampan", "onnxruntime"}:
        print("missed: " + "; ".join(missed) if missed else "every goal met")
    return bool(wrong or missed)


if __name__ == "__main__":
    sys.exit(main())
