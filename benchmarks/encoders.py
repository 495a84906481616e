"""Time pretrained encoders in Sampan, PyTorch, ONNX Runtime, OpenVINO, CTranslate2 and llama.cpp.

Run it with the Python that has sampan installed. Exit status 1 means that a goal was missed.
"""

import argparse
import json
import math
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

import report
from compare import ENV, limit_threads, run_script
from encoder_workloads import BATCH, THREADS, WORKLOADS, Workload

# The wanted ratio of the best peer's time to Sampan's, at the same precision.
GOALS = {
    "embed-sentences": 1.25,
    "embed-sentences-int8": 1.25,
    "embed-documents": 1.2,
    "embed-documents-int8": 1.25,
    "embed-query": 1.4,
    "embed-query-int8": 1.2,
    "rerank": 1.3,
    "rerank-int8": 1.4,
    "classify-base": 1.35,
    "classify-base-int8": 1.35,
    "fine-tune": 2.5,
}
# A time counts only this near to transformers' float32: 1 - the least cosine, or the largest
# difference of a score.
TOLERANCES = {
    ("embed", "float32"): 1e-6,
    ("score", "float32"): 1e-3,
    ("embed", "int8"): 0.02,
    ("score", "int8"): 0.8,
}

PEERS = ["ONNX Runtime", "CTranslate2", "OpenVINO", "PyTorch"]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sampan-encoders")
ENV |= dict.fromkeys(
    ("HF_HUB_DISABLE_TELEMETRY", "ORT_DISABLE_TELEMETRY", "OPENVINO_TELEMETRY_OPTOUT"), "1"
)

Result = dict[str, Any]


def run(python: str, script: str, w: Workload, *arguments: str) -> Result:
    """Run a script, and return what it reports and its peak memory, or its error."""
    try:
        result, mebibytes = run_script(python, script, json.dumps(w), *arguments)
    except RuntimeError as error:
        return {"error": str(error)}
    return result | {"mebibytes": mebibytes}


def reference(w: Workload, python: str) -> Result:
    """Return the workload's tokens, arithmetic and float32 outputs; convert its model once."""
    path = Path(w["cache"], w["model"], "{task}-{texts}-{count}.json".format(**w))
    if not path.exists() or (w["task"] == "embed" and not path.with_name("llama").exists()):
        result = run(python, "export_encoders.py", w)
        if "error" in result:
            return result
        path.write_text(json.dumps(result))
    return json.loads(path.read_text())


def fidelity(w: Workload, system: str, outputs: list, expected: list) -> tuple[bool, str]:
    """Return whether the outputs are within the tolerance, and their distance in words."""
    if w["task"] == "fit":
        return True, ""
    a, b, tolerance = np.array(outputs), np.array(expected), TOLERANCES[w["task"], w["precision"]]
    if system == "llama.cpp":  # it looks GELU up in a table of float16
        tolerance = max(tolerance, 1e-4)
    if a.shape != b.shape:
        return False, f"shape {a.shape}, not {b.shape}"
    if w["task"] == "score":
        return abs(a - b).max() <= tolerance, f"largest score difference {abs(a - b).max():.4f}"
    cosines = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    return (
        1 - cosines.min() <= tolerance,
        f"cosine mean {cosines.mean():.4f}, least {cosines.min():.4f}",
    )


def measure(w: Workload, systems: list[str], peer: str, rounds: int) -> dict[str, Result]:
    """Return each system's best times. Later rounds rerun only Sampan and the two fastest peers."""
    results: dict[str, Result] = {system: {"times": {}} for system in systems}
    record = float("inf")  # among the peers
    for _ in range(rounds):
        for system in systems:
            old = results[system]["times"]
            if system == "Sampan":
                new = run(sys.executable, "time_encoder_sampan.py", w)
            else:
                chosen = {"variants": [min(old, key=old.get)]} if old else {}
                new = run(peer, "time_encoder_peers.py", w | chosen | {"record": record}, system)
                record = min([record, *new.get("times", {}).values()])
            times = {
                name: min(seconds, old.get(name, seconds))
                for name, seconds in new.get("times", {}).items()
            }
            results[system] = new | {"times": old | times}
        alive = [system for system in systems if "error" not in results[system]]
        peers = sorted(
            (s for s in alive if s != "Sampan"), key=lambda s: min(results[s]["times"].values())
        )
        systems = [system for system in alive if system not in peers[2:]]
    return results


def compare(name: str, w: Workload, args: argparse.Namespace) -> tuple[dict[str, float], list[str]]:
    """Time and print one workload. Return each system's best time, and what was missed."""
    expected = reference(w, args.peer)
    if "error" in expected:
        print(f"{name}: export failed: {expected['error']}")
        return {}, [f"{name} export failed"]
    print(f"{name}: {w['count']} texts, {expected['tokens']} tokens, {expected['gflop']:.1f} GFLOP")
    peers = ["PyTorch"] if w["task"] == "fit" else PEERS
    if args.llama and w["task"] == "embed":
        peers = [*peers, "llama.cpp"]
    systems = peers if args.peers_only else ["Sampan", *peers]
    best, missed = {}, []
    for system, result in measure(w, systems, args.peer, args.rounds).items():
        if "error" in result:
            print(f"  {system} failed: {result['error']}")
            missed.append(f"{name} {system} failed")
            continue
        times = sorted(result["times"].items(), key=lambda item: item[1])
        best[system] = times[0][1]
        near, distance = fidelity(w, system, result["outputs"], expected["outputs"])
        rate = expected["gflop"] / best[system]
        line = f"  {system:12}{best[system] * 1e3:9.1f} ms {rate:5.0f} GFLOP/s"
        line += f" {result['mebibytes']:5.0f} MiB"
        if w["precision"] == "int8" or not near:
            line += f"  {distance}"
        if system != "Sampan":
            line += (
                "  (" + ", ".join(f"{kind} {seconds * 1e3:.0f}" for kind, seconds in times) + ")"
            )
        print(line)
        # A peer's rough int8 still counts.
        if not near and (system == "Sampan" or w["precision"] == "float32"):
            missed.append(f"{name} {system} is wrong")
    if "Sampan" in best and len(best) > 1:
        peer = min(best.keys() - {"Sampan"}, key=best.get)
        ratio, goal = best[peer] / best["Sampan"], args.goal or GOALS[name]
        print(f"  {ratio:.2f}x {peer}, goal {goal}x")
        if ratio < goal:
            missed.append(f"{name} {ratio:.2f}x of {goal}x")
    return best, missed


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="WORKLOAD", help="default: all of " + ", ".join(WORKLOADS)
    )
    parser.add_argument("--peer", required=True, metavar="PYTHON", help="a Python with the peers")
    parser.add_argument("--llama", metavar="LIBRARY", help="llama_embed.cc, compiled")
    parser.add_argument("--record", action="store_true", help="write the manual's table and chart")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=THREADS, help="for each system")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of texts")
    parser.add_argument("--goal", type=float, help="replaces each workload's goal")
    parser.add_argument("--peers-only", action="store_true", help="leave Sampan out")
    parser.add_argument(
        "--quick", action="store_true", help="a few texts and one round, to see that it runs"
    )
    parser.add_argument(
        "--cache", default=str(CACHE), help="the folder of converted models (default: %(default)s)"
    )
    args = parser.parse_args()
    if unknown := set(args.names) - set(WORKLOADS):
        parser.error(f"no workload is called {', '.join(sorted(unknown))}")
    sys.stdout.reconfigure(line_buffering=True)
    limit_threads(args.threads)

    missed, results = [], {}
    for name in args.names or WORKLOADS:
        # The best variant is repeated for `least` seconds.
        w = {**WORKLOADS[name], "cache": args.cache, "llama": args.llama, "least": 1.0}
        unit = BATCH if w["task"] == "fit" else 1
        w |= {"threads": args.threads, "count": math.ceil(w["count"] * args.scale / unit) * unit}
        if args.quick:
            w["count"] = BATCH if w["task"] == "fit" else w["count"] // 32 + 1
            w["least"], args.rounds = 0, 1
        results[name.removesuffix("-int8"), w["precision"]], faults = compare(name, w, args)
        missed += faults
    is_standard = args.llama and not (args.names or args.quick or args.peers_only)
    is_standard = is_standard and (args.threads, args.scale) == (THREADS, 1)
    if args.record and is_standard and not any(m.endswith(("failed", "wrong")) for m in missed):
        report.record_encoders(results)
    elif args.record:
        print("The manual keeps its table: that needs an unchanged run of everything.")
    success = "every peer ran" if args.peers_only else "every goal met"
    print("missed: " + "; ".join(missed) if missed else success)
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
