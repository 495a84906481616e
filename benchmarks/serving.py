"""Time `sampan serve` against the library, or keep it busy and watch its memory."""

import argparse
import asyncio
import base64
import collections
import contextlib
import itertools
import json
import re
import subprocess
import sys
import time

import numpy as np
import psutil

from encoder_workloads import MINILM, corpus
from sampan import pretrained

CLIENTS = 32
LEAST_SHARE = 0.7
MOST_GROWTH_MB = 10


@contextlib.contextmanager
def server(model):
    command = [sys.executable, "-m", "sampan", "serve", model, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, int(re.search(r":(\d+)$", process.stdout.readline())[1])
        finally:
            process.terminate()


def requests(texts, size):
    """Whole HTTP requests, so that the clients take little time from the server."""
    head = b"POST /v1/embeddings HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    parts = (texts[first : first + size] for first in range(0, len(texts), size))
    bodies = (json.dumps({"input": part, "encoding_format": "base64"}).encode() for part in parts)
    return [head % len(body) + body for body in bodies]


async def load(port, pending, clients, on_response):
    """Each client sends the next request as soon as it has the response to its last one."""
    pending = enumerate(pending)

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for number, request in pending:
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            on_response(number, int(head.split()[1]), body)
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))


def clock_server(port, texts, size, clients):
    pending, bodies = requests(texts, size), {}
    start = time.perf_counter()
    asyncio.run(load(port, pending, clients, lambda number, _, body: bodies.update({number: body})))
    seconds = time.perf_counter() - start
    items = (item for number in sorted(bodies) for item in json.loads(bodies[number])["data"])
    return seconds, [np.frombuffer(base64.b64decode(item["embedding"]), "<f4") for item in items]


def clock_library(encoder, texts, size):
    start = time.perf_counter()
    rows = [encoder.embed(texts[first : first + size]) for first in range(0, len(texts), size)]
    return time.perf_counter() - start, np.concatenate(rows)


def throughput(options):
    encoder, texts = pretrained.load(options.model), corpus("sentences")[:1024]
    few = texts[:128]
    with server(options.model) as (_, port):
        runs = {
            "library, all texts in one call": lambda: clock_library(encoder, texts, len(texts)),
            f"{CLIENTS} clients, 1 text each": lambda: clock_server(port, texts, 1, CLIENTS),
            f"{CLIENTS} clients, 16 texts each": lambda: clock_server(port, texts, 16, CLIENTS),
            "library, 1 text in a call": lambda: clock_library(encoder, few, 1),
            "1 client, 1 text each": lambda: clock_server(port, few, 1, 1),
        }
        rates, expected = dict.fromkeys(runs, 0), encoder.embed(texts)
        for _, (name, run) in itertools.product(range(options.rounds), runs.items()):
            seconds, vectors = run()
            np.testing.assert_array_equal(vectors, expected[: len(vectors)])
            rates[name] = max(rates[name], len(vectors) / seconds)
    whole, *served = rates.values()
    for name, rate in rates.items():
        print(f"{name:32}{rate:6.0f} texts/s{rate / whole:6.0%}{1000 / rate:7.2f} ms/text")
    return min(served[:2]) >= LEAST_SHARE * whole


def endurance(options):
    texts, statuses, sizes = corpus("sentences"), collections.Counter(), []
    mixed = zip(requests(texts, 1), itertools.cycle(requests(texts, 4)))
    pending = itertools.cycle(itertools.chain.from_iterable(mixed))
    with server(options.model) as (process, port):
        start, watched = time.monotonic(), psutil.Process(process.pid)

        def note(_, status, _body):
            statuses[status] += 1
            if (elapsed := time.monotonic() - start) >= (len(sizes) + 1) * options.seconds / 10:
                sizes.append(watched.memory_info().rss / 1e6)
                print(
                    f"{elapsed:4.0f} s{statuses.total():9,} requests{sizes[-1]:7.1f} MB", flush=True
                )

        pending = itertools.takewhile(lambda _: len(sizes) < 10, pending)
        asyncio.run(load(port, pending, CLIENTS, note))
    growth = max(sizes[5:]) - max(sizes[:5])
    print(f"statuses {dict(statuses)}; the second half's peak is {growth:+.1f} MB from the first's")
    return statuses.keys() == {200} and growth <= MOST_GROWTH_MB and process.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "test", choices=["throughput", "endurance"], nargs="?", default="throughput"
    )
    parser.add_argument("--model", default=MINILM)
    parser.add_argument("--rounds", type=int, default=2, help="of throughput")
    parser.add_argument("--seconds", type=float, default=300, help="of endurance")
    options = parser.parse_args()
    return 0 if {"throughput": throughput, "endurance": endurance}[options.test](options) else 1


if __name__ == "__main__":
    sys.exit(main())
