"""Hand out the data of a fault-tolerant job to its trainers, task by task.

It serves until SIGINT or SIGTERM. Times are seconds, or like 500ms, 20m and 1h30m.
"""

import argparse

from sampan.cli import _serving
from sampan.cli._options import at_least
from sampan.cli._recovery_options import add_log_level, duration, port, running
from sampan.cluster._etcd.client import DEFAULT_ENDPOINT, Etcd
from sampan.cluster._master import server
from sampan.cluster._master.task_queue import Limits

_TRAINER_TTL = 10.0
_FAILURES = 3
_MAX_CHUNKS_PER_TASK = 10_000  # so that a task's list of shards fits in a message


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""

    def add(name: str, kind: object, default: str, metavar: str, text: str) -> None:
        text += " (default %(default)s)"
        _serving.add_option(parser, name, type=kind, default=default, metavar=metavar, help=text)

    add("port", port, "8080", "N", "the port; 0 takes a free one")
    add("endpoints", str, DEFAULT_ENDPOINT, "URLS", "etcd; if empty, nothing is stored")
    add("ttl", duration, "60", "TIME", "how long the lock outlives a master that was killed")
    _serving.add_option(
        parser,
        "trainer-ttl",
        type=duration,
        metavar="TIME",
        help=f"how long a dead trainer keeps its task (default {_TRAINER_TTL:g}, or --ttl if less)",
    )
    add("task-timeout-dur", duration, "20m", "TIME", "how long a live trainer keeps a task")
    parser.add_argument(  # the classic spelling
        *_serving.spellings("task-timout-dur"),
        dest="task_timeout_dur",
        type=duration,
        default=argparse.SUPPRESS,
        help=argparse.SUPPRESS,
    )
    _serving.add_option(
        parser,
        "task-timeout-max",
        type=at_least(0),
        metavar="N",
        help="skip a task for the rest of a pass after more failures than this (default: skip "
        f"nothing; after more than {_FAILURES}, trainers stop with an error)",
    )
    add("chunk-per-task", _chunks, "10", "N", "chunks, of up to 100 records, in a task")
    add_log_level(parser)
    _serving.add_listening_options(parser)
    parser.set_defaults(max_message_mb=256)


def run(options: argparse.Namespace) -> None:
    """Serve until stopped."""
    with running(options.log_level):
        listening = _serving.listening(options)
        etcd = Etcd(options.endpoints) if options.endpoints.strip() else None
        lease = options.trainer_ttl or min(options.ttl, _TRAINER_TTL)
        sets_aside = options.task_timeout_max is not None
        failures = options.task_timeout_max if sets_aside else _FAILURES
        limits = Limits(options.task_timeout_dur, lease, failures, sets_aside)
        master = server.Master(limits, options.chunk_per_task)
        server.serve(master, listening, options.port, etcd, options.ttl)


def _chunks(text: str) -> int:
    if (count := at_least(1)(text)) > _MAX_CHUNKS_PER_TASK:
        raise argparse.ArgumentTypeError(f"expected at most {_MAX_CHUNKS_PER_TASK}, got {text}")
    return count
