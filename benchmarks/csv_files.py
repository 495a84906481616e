"""The speed and the peak memory of reading generated CSV files, on one thread.

Each job runs in its own process, on a file and then on one that is four times as large. The exit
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


def read(path, batch_size):
    with open(path) as file:
        names = file.readline().strip().split(",")
    types = {name: int for name in names if name.startswith(("id", "label"))}
    types |= {name: float for name in names if name.startswith("x")}
    return sampan.reader.table(path, names, types, missing=0, batch_size=batch_size)()


def rows(path):
    for _ in read(path, None):
        pass


def columns(path):
    for _ in read(path, 4096):
        pass


def engine(path):
    """Also run each batch of `numbers` through a small network."""
    layer, types = sampan.layer, sampan.data_type
    inputs = [layer.data(f"x{i}", types.dense_vector(1)) for i in range(8)]
    for i in range(4):
        inputs.append(layer.embedding(layer.data(f"id{i}", types.integer_value(10**6)), 2))
    output = layer.fc(inputs, 1)
    model = sampan.Model(output, sampan.parameters.create(output))
    for batch in read(path, 4096):
        model.predict(batch)


def fit(path):
    sampan.tasks.TableClassifier(epochs=1).fit(path, "label")


def measure(job, path):
    """Return the MB/s and the peak memory in MiB."""
    # Linux starts a child's peak at its parent's size, so a small shell stands between them.
    command = ["sh", "-c", '"$@"; exit $?', "sh", sys.executable, __file__, "--run", job, path]
    seconds, peak = json.loads(subprocess.check_output(command))
    return path.stat().st_size / 1e6 / seconds, peak


def main(megabytes):
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "small.csv"), Path(folder, "large.csv")
        for make, more in (numbers, ["engine"]), (reviews, []), (clicks, ["fit"]):
            block = make(np.random.default_rng(0))
            write(paths[0], block, megabytes / 10)
            print(f"{make.__name__}, rows: {measure('rows', paths[0])[0]:.1f} MB/s")
            for path, size in zip(paths, (megabytes, 4 * megabytes), strict=True):
                write(path, block, size)
            for job in "columns", *more:
                (_, first), (speed, last) = (measure(job, path) for path in paths)
                is_short = last > MOST_GROWTH * first or (job != "fit" and speed < GOAL)
                print(
                    f"{make.__name__}, {job}: {speed:.1f} MB/s; peak {first:.0f} MiB, and "
                    f"{last:.0f} MiB for the larger file{'; MISSED' * is_short}",
                    flush=True,
                )
                missed |= is_short
    return missed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--megabytes", type=int, default=60, help="of the smaller file")
    parser.add_argument("--run", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.run:
        sys.exit(main(options.megabytes))
    sampan.init(threads=1)
    start = time.process_time()
    globals()[options.run[0]](options.run[1])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps([time.process_time() - start, peak]))
