"""Compare what it costs to embed with all-MiniLM-L6-v2: disk, time to start, and memory.

Give each system the Python of an environment that holds only that system and its dependencies.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from importlib import metadata

from encoder_workloads import MINILM, THREADS

SYSTEMS = ("sampan", "sentence-transformers", "fastembed")


def embedder(system):
    if system == "sampan":
        import sampan

        return sampan.pretrained.load(MINILM).embed
    if system == "sentence-transformers":
        from sentence_transformers import SentenceTransformer

        return SentenceTransformer(MINILM, device="cpu").encode
    from fastembed import TextEmbedding

    model = TextEmbedding(MINILM, threads=THREADS, specific_model_path=os.getenv("FASTEMBED_MODEL"))
    return lambda texts: list(model.embed(texts))


def peak_megabytes():
    """Unlike ru_maxrss, this starts afresh in a new program."""
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if "VmHWM" in line) * 1024 / 1e6


def installed_megabytes():
    """Count the packages' files, and the shared libraries in use that lie outside them."""
    packages = (one for one in metadata.distributions() if one.name not in ("pip", "setuptools"))
    files = {os.path.realpath(file.locate()) for one in packages for file in one.files or ()}
    with open("/proc/self/maps") as maps:
        mapped = {line.split(maxsplit=5)[-1].strip() for line in maps if ".so" in line}
    libraries = {file for file in mapped - files if file.startswith(os.path.realpath(sys.prefix))}
    return sum(map(os.path.getsize, filter(os.path.isfile, files | libraries))) / 1e6


def child(system, count):
    embed = embedder(system)
    embed(["The ferry leaves at dawn."])
    result = {"ready": time.monotonic(), "first": peak_megabytes()}
    if count:
        from encoder_workloads import labelled_sentences

        sentences = [text for text, _ in labelled_sentences()]
        embed([sentences[i % len(sentences)] for i in range(count)])
        result |= {"peak": peak_megabytes(), "disk": installed_megabytes()}
    print(json.dumps(result))


def run(python, system, count, **variables):
    variables |= dict.fromkeys(("SAMPAN_NUM_THREADS", "OMP_NUM_THREADS"), str(THREADS))
    variables |= dict.fromkeys(("HF_HUB_DISABLE_TELEMETRY", "ORT_DISABLE_TELEMETRY"), "1")
    command = [python, __file__, "--child", system, "--count", str(count)]
    start = time.monotonic()
    output = subprocess.check_output(command, env=os.environ | variables, text=True)
    result = json.loads(output.splitlines()[-1])
    return result | {"seconds": result["ready"] - start}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for system in SYSTEMS:
        parser.add_argument(f"--{system}", dest=system, metavar="PYTHON")
    parser.add_argument("--fastembed-model", metavar="FOLDER", help="in place of its own download")
    parser.add_argument("--count", type=int, default=2000, help="sentences; default: %(default)s")
    parser.add_argument("--rounds", type=int, default=5, help="starts; default: %(default)s")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        child(options.child, options.count)
        return
    pythons = {system: python for system in SYSTEMS if (python := getattr(options, system))}
    if not pythons or min(options.count, options.rounds) < 1:
        parser.error("give the Python of at least one system, and counts of at least 1")
    variables = {"FASTEMBED_MODEL": options.fastembed_model} if options.fastembed_model else {}
    for system, python in pythons.items():
        run(python, system, 0, **variables)  # it downloads the model, and warms the disk's cache
        offline = variables | {"HF_HUB_OFFLINE": "1"}
        seconds = min(run(python, system, 0, **offline)["seconds"] for _ in range(options.rounds))
        result = run(python, system, options.count, **offline)
        print(
            f"{system:22}{result['disk']:6.0f} MB installed, first vector after {seconds:.2f} s "
            f"and {result['first']:.0f} MB, {result['peak']:.0f} MB for {options.count} sentences"
        )


if __name__ == "__main__":
    main()
