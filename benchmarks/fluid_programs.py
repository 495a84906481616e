"""Time unchanged Fluid programs on Sampan and on PaddlePaddle 1.8.5."""

import argparse
import json
import math
import os
import subprocess
import sys
from pathlib import Path

WORKLOADS = ["lac-1", "lac-64", "dynamic-rnn"]
GOAL = 1.5
SAMPAN = [sys.executable, "-m", "sampan", "run", "--python", "3"]


def timed(python, workload, threads, options):
    command = [*python, Path(__file__).with_name("time_fluid.py"), workload, str(options.seconds)]
    variables = dict.fromkeys(
        ["SAMPAN_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"], str(threads)
    )
    variables["PYTHONPATH"] = os.pathsep.join(
        filter(None, [options.libraries, os.getenv("PYTHONPATH")])
    )
    printed = subprocess.check_output(command, env=os.environ | variables, text=True)
    return json.loads(printed.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS, help=", ".join(WORKLOADS))
    parser.add_argument("--peer", required=True, help="a Python that has PaddlePaddle 1.8.5")
    parser.add_argument("--libraries", help="a folder that has LAC")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=2, help="for each timing")
    options = parser.parse_args()
    missed = []
    for workload in options.workloads:
        for threads in options.threads:
            own, peer = (timed(x, workload, threads, options) for x in (SAMPAN, [options.peer]))
            ratio = peer["milliseconds"] / own["milliseconds"]
            agrees = math.isclose(own["result"], peer["result"], rel_tol=0, abs_tol=1e-4)
            print(
                f"{workload:12} {threads} threads: Sampan {own['milliseconds']:.2f} ms, "
                f"PaddlePaddle {peer['milliseconds']:.2f} ms, {ratio:.2f}x; "
                f"results {'agree' if agrees else 'DIFFER'}"
            )
            missed += [workload] * (ratio < GOAL or not agrees)
    return f"missed: {', '.join(dict.fromkeys(missed))}" if missed else 0


if __name__ == "__main__":
    sys.exit(main())
