"""The speed and the peak memory of reading generated CSV files, on one thread.

Each job runs in its own process, on a file and then on a larger one of the same kind. The exit
status is 1 if whole columns are read at under 50 MB/s, or if a job's memory grows with the file.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

import sampan

GOAL = 50  # MB/s
MOST_GROWTH = 1.2  # of the peak memory
ROWS = 20_000  # in the block that a file repeats


def numbers(random):
    ids = {f"id{i}": random.integers(10**6, size=ROWS) for i in range(4)}
    return ids | {f"x{i}": random.normal(size=ROWS).round(4) for i in range(8)}


def clicks(random):
    """Counts and codes with gaps, as in Criteo's logs."""
    gaps = iter(random.random((39, ROWS)) < 0.1)
    columns = {"label": random.integers(2, size=ROWS)}
    for i in range(13):
        columns[f"x{i}"] = pa.array(random.geometric(0.02, ROWS), mask=next(gaps))
    for i in range(26):
        codes = random.zipf(1.3, ROWS) % 2**20 * 2654435761 % 2**32
        columns[f"code{i}"] = pa.array(np.char.mod("%08x", codes), mask=next(gaps))
    return columns


def reviews(random):
    """Quoted texts with commas, quotation marks and accents."""
    words = np.array(["a", "fine,", "quiet", "film", "that", "says", '"no"', "to", "clich\xe9s"])
    texts = [" ".join(random.choice(words, size)) for size in random.integers(5, 40, ROWS)]
    return {"text": texts, "label": random.integers(5, size=ROWS)}


def write(path, columns, megabytes):
    sink, quoting = pa.BufferOutputStream(), "needed" if "text" in columns else "none"
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
    pyarrow.csv.write_csv(pa.table(columns), sink, options)
    block = sink.getvalue()
    with open(path, "wb") as file:
        file.write(f"{','.join(columns)}\n".encode())
        file.writelines([block] * max(round(megabytes * 1e6 / len(block)), 1))


def read(path):
    with open(path) as file:
        names = file.readline().strip().split(",")
    types = {name: int for name in names if name.startswith(("id", "label"))}
    types |= {name: float for name in names if name.startswith("x")}
    return sampan.reader.table(path, names, types, missing=0, batch_size=4096)()


def columns(path):
    for _ in read(path):
        pass


def engine(path):
    """Also run each batch of `numbers` through a small network."""
    layer, types = sampan.layer, sampan.data_type
    inputs = [layer.data(f"x{i}", types.dense_vector(1)) for i in range(8)]
    for i in range(4):
        inputs.append(layer.embedding(layer.data(f"id{i}", types.integer_value(10**6)), 2))
    output = layer.fc(inputs, 1)
    model = sampan.Model(output, sampan.parameters.create(output))
    for batch in read(path):
        model.predict(batch)


def fit(path):
    sampan.tasks.TableClassifier(epochs=1).fit(path, "label")


def measure(job, path):
    """Return the MB/s and the peak memory in MiB."""
    # Linux starts a child's peak at its parent's size, so a small shell stands between them.
    command = ["sh", "-c", '"$@"; exit $?', "sh", sys.executable, __file__, "--run", job, path]
    seconds, peak = json.loads(subprocess.check_output(command))
    return path.stat().st_size / 1e6 / seconds, peak


def run(make, jobs, sizes):
    """Print each job's figures for files of two sizes. Tell whether all meet the goals."""
    block, meets_goals = make(np.random.default_rng(0)), True
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "small.csv"), Path(folder, "large.csv")
        for path, size in zip(paths, sizes, strict=True):
            write(path, block, size)
        for job in jobs:
            (_, first), (speed, last) = (measure(job, path) for path in paths)
            is_good = last <= MOST_GROWTH * first and (job == "fit" or speed >= GOAL)
            print(
                f"{make.__name__}, {job}: {speed:.1f} MB/s; peak {first:.0f} MiB for {sizes[0]} "
                f"MB, and {last:.0f} MiB for {sizes[1]} MB{'' if is_good else '; MISSED'}",
                flush=True,
            )
            meets_goals &= is_good
    return meets_goals


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--fit", action="store_true", help="train a TableClassifier instead")
    parser.add_argument("--run", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.fit:  # on smaller files, the hashed table has not reached its full size
        sys.exit(not run(clicks, ["fit"], (240, 480)))
    if not options.run:
        jobs = (numbers, ["columns", "engine"]), (reviews, ["columns"]), (clicks, ["columns"])
        results = [run(make, names, (60, 240)) for make, names in jobs]
        sys.exit(not all(results))
    sampan.init(threads=1)
    start = time.process_time()
    globals()[options.run[0]](options.run[1])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps([time.process_time() - start, peak]))
