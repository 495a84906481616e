"""Functions that make a reader out of arrays and files."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sampan._base import files
from sampan._base.checks import Reader, whole_number
from sampan._formats import shards
from sampan.reader import _sample_codec
from sampan.reader.decorator import buffered

__all__ = ["cloud_reader", "np_array", "recordio", "text_file"]


def np_array(x: Any) -> Reader:
    """Return a reader of the array's slices along its first axis. A 0-d array gives itself."""

    def slices() -> Iterator[Any]:
        if getattr(x, "ndim", 1) == 0:
            yield x
        else:
            yield from x

    return slices


def text_file(path: files.Path, encoding: str | None = None) -> Reader:
    """Return a reader of a file's lines, without their line ends.

    Compression and `encoding` are as for `reader.table`.
    """
    name = files.path_name("text_file", path)
    files.check_encoding("text_file", encoding)

    def lines() -> Iterator[str]:
        with files.open_inflated(name) as stream:
            for line in files.text_lines(stream, name, encoding, "encoding="):
                yield line.removesuffix("\n")

    return lines


def recordio(
    paths: files.Path | Iterable[files.Path], buf_size: int = 100, *, allow_pickle: bool = False
) -> Reader:
    """Return a reader of the shards that `dataset.common.convert` wrote, read `buf_size` ahead.

    `paths` is a list or a comma-separated string, and may hold globs. Values other than arrays
    and plain containers are pickles that can run code, and are refused without `allow_pickle`.
    """
    patterns = shards.patterns(paths)

    def samples() -> Iterator[Any]:
        for path in shards.expand(patterns):
            for record in shards.read(path):
                yield _sample_codec.decode(record, path, allow_pickle)

    return buffered(samples, buf_size)


def cloud_reader(
    paths: files.Path | Iterable[files.Path],
    etcd_endpoints: str | Sequence[str],
    timeout_sec: float = 5,
    buf_size: int = 64,
    *,
    allow_pickle: bool = False,
) -> Reader:
    """Return a reader of the samples that a job's master gives this trainer.

    It reports the shards at once; `paths` and `allow_pickle` are as for `recordio`, and the other
    arguments as for `master.client`. Each call of the reader is the next pass, which is empty if
    the job is past it. A pass that was dropped half-read is taken up again, unless it has ended.
    """
    from sampan.cluster._master import task_client

    ahead = whole_number("cloud_reader", "buf_size", buf_size, 0)
    timeout = task_client.seconds("cloud_reader", "timeout_sec", timeout_sec)
    patterns = shards.patterns(paths)
    own = set(map(os.path.abspath, shards.expand(patterns)))  # a wrong path waits for no master
    tasks = task_client.TaskClient(etcd_endpoints, timeout)
    tasks.set_dataset(patterns)
    latest, unfinished = -1, False

    def samples() -> Iterator[Any]:
        nonlocal latest, unfinished
        # Nobody else might finish a dropped pass, and the next cannot begin before it ends.
        if not unfinished or tasks.current_pass() > latest:
            latest += 1
        unfinished = True
        with contextlib.closing(tasks.records(latest, ahead)) as records:
            for path, record in records:
                if path in own:
                    yield _sample_codec.decode(record, path, allow_pickle)
                else:  # a name from the network must not choose what code this process runs
                    yield _sample_codec.decode(record, path, False, "this trainer did not name it")
        unfinished = False

    return samples
