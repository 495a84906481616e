"""Time pretrained encoders in Sampan, PyTorch, ONNX Runtime, OpenVINO and CTranslate2.

Run it with the Python that has sampan installed. Exit status 1 means that a goal was missed.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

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

PEERS = ["onnxruntime", "ctranslate2", "openvino", "pytorch"]
HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sampan-encoders")
# The two that are dropped can pin OpenBLAS to slower kernels, which would flatter us.
ENV = {k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
ENV |= dict.fromkeys(("SAMPAN_NUM_THREADS", "OMP_NUM_THREADS", "RAYON_NUM_THREADS"), str(THREADS))
ENV |= dict.fromkeys(
    ("HF_HUB_DISABLE_TELEMETRY", "ORT_DISABLE_TELEMETRY", "OPENVINO_TELEMETRY_OPTOUT"), "1"
)

Result = dict[str, Any]


def run(python: str, script: str, w: Workload, *arguments: str) -> Result:
    """Run a script and return what it printed last, or its error."""
    done = subprocess.run(
        [python, "-B", HERE / script, json.dumps(w), *arguments],
        capture_output=True,
        text=True,
        check=False,
        env=ENV,
    )
    if done.returncode:
        return {
            "error": (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]
        }
    return json.loads(done.stdout.splitlines()[-1])


def reference(w: Workload, python: str) -> Result:
    """Return the workload's tokens, arithmetic and float32 outputs; convert its model once."""
    path = Path(w["cache"], w["model"], "{task}-{texts}-{count}.json".format(**w))
    if not path.exists():
        result = run(python, "export_encoders.py", w)
        if "error" in result:
            return result
        path.write_text(json.dumps(result))
    return json.loads(path.read_text())


def fidelity(w: Workload, outputs: list, expected: list) -> tuple[bool, str]:
    """Return whether the outputs are within the tolerance, and their distance in words."""
    if w["task"] == "fit":
        return True, ""
    a, b, tolerance = np.array(outputs), np.array(expected), TOLERANCES[w["task"], w["precision"]]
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
            if system == "sampan":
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
            (s for s in alive if s != "sampan"), key=lambda s: min(results[s]["times"].values())
        )
        systems = [system for system in alive if system not in peers[2:]]
    return results


def compare(name: str, w: Workload, args: argparse.Namespace) -> list[str]:
    """Time and print one workload, and return what it missed."""
    expected = reference(w, args.peer)
    if "error" in expected:
        print(f"{name}: export failed: {expected['error']}")
        return [f"{name} export failed"]
    print(f"{name}: {w['count']} texts, {expected['tokens']} tokens, {expected['gflop']:.1f} GFLOP")
    peers = ["pytorch"] if w["task"] == "fit" else PEERS
    systems = peers if args.peers_only else ["sampan", *peers]
    best, missed = {}, []
    for system, result in measure(w, systems, args.peer, args.rounds).items():
        if "error" in result:
            print(f"  {system} failed: {result['error']}")
            missed.append(f"{name} {system} failed")
            continue
        times = sorted(result["times"].items(), key=lambda item: item[1])
        best[system] = times[0][1]
        near, distance = fidelity(w, result["outputs"], expected["outputs"])
        rate = expected["gflop"] / best[system]
        line = f"  {system:12}{best[system] * 1e3:9.1f} ms {rate:5.0f} GFLOP/s"
        if w["precision"] == "int8" or not near:
            line += f"  {distance}"
        if system in PEERS:
            line += (
                "  ("
                + ", ".join(f"{variant} {seconds * 1e3:.0f}" for variant, seconds in times)
                + ")"
            )
        print(line)
        if not near and (
            system == "sampan" or w["precision"] == "float32"
        ):  # a peer's rough int8 still counts
            missed.append(f"{name} {system} is wrong")
    ours = best.pop("sampan", None)
    if ours and best:
        peer = min(best, key=best.get)
        print(f"  {best[peer] / ours:.2f}x {peer}, goal {GOALS[name]}x")
        if best[peer] / ours < GOALS[name]:
            missed.append(f"{name} {best[peer] / ours:.2f}x of {GOALS[name]}x")
    return missed


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="WORKLOAD", help="default: all of " + ", ".join(WORKLOADS)
    )
    parser.add_argument("--peer", required=True, metavar="PYTHON", help="a Python with the peers")
    parser.add_argument("--rounds", type=int, default=3)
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

    missed = []
    for name in args.names or WORKLOADS:
        w = {
            **WORKLOADS[name],
            "cache": args.cache,
            "least": 1.0,  # seconds for which the best variant is repeated
        }
        if args.quick:
            w["count"], w["least"], args.rounds = (
                BATCH if w["task"] == "fit" else w["count"] // 32 + 1,
                0,
                1,
            )
        missed += compare(name, w, args)
    print(
        "missed: " + "; ".join(missed)
        if missed
        else "every peer ran"
        if args.peers_only
        else "every goal met"
    )
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
