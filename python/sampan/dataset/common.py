"""The cache of downloads, and ways to divide a data set into files."""

import os
import pickle
import random
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

from sampan._base import files, pickles
from sampan._base.checks import Reader, check_function, check_readers, whole_number
from sampan._errors import ArgumentValueError
from sampan._formats import shards
from sampan.dataset import _download, _numbered_files
from sampan.reader import _sample_codec

__all__ = [
    "DATA_HOME",
    "cluster_files_reader",
    "convert",
    "download",
    "fetch_all",
    "fetch_all_recordio",
    "md5file",
    "split",
]

DATA_HOME = os.path.expanduser("~/.cache/paddle/dataset")
DATA_SETS: dict[str, Any] = {}  # the modules by name; the package adds them, as they import this


def md5file(fname: files.Path) -> str:
    """Return a file's MD5 in lower-case hexadecimal."""
    return _download.digest(fname, "md5")


def download(url: str, module_name: str, md5sum: str | None) -> str:
    """Return the path `DATA_HOME/module_name/<end of url>`, downloading the file if it is absent.

    A file that is there is never replaced. `RuntimeError` is raised if its MD5 is not `md5sum`
    (None accepts any), or if three attempts to download fail.
    """
    name = url.rpartition("/")[2]
    if name in ("", ".", ".."):
        raise ArgumentValueError(f"download: the address must end in a file's name, got {url!r}")
    path = os.path.join(DATA_HOME, module_name, name)
    expected = None if md5sum is None else md5sum.lower()
    if not os.path.exists(path):
        _download.retrieve(url, path, "md5", expected)
    elif md5sum is not None and (actual := md5file(path)) != expected:
        raise _download.wrong_checksum(path, md5sum, actual)
    return path


def _blocks(samples: Iterable[Any], line_count: int) -> Iterator[list[Any]]:
    """Yield the samples of each file; the last may have none."""
    block: list[Any] = []
    size = line_count + 1  # classic programs count on one more in the first file
    for sample in samples:
        block.append(sample)
        if len(block) == size:
            yield block
            block, size = [], line_count
    yield block


def split(
    reader: Reader,
    line_count: int,
    suffix: str = "%05d.pickle",
    dumper: Callable[[list[Any], IO[bytes]], object] = pickle.dump,
) -> None:
    """Write lists of `line_count` samples (the first has one more) to the files `suffix % k`.

    They replace all the files that an earlier call wrote under the same `suffix`.
    """
    check_readers("split", reader)
    check_function("split", "dumper", dumper)
    line_count = whole_number("split", "line_count", line_count, 1)
    pattern = files.path_name("split", suffix)
    try:
        pattern % 0
    except (TypeError, ValueError):
        raise ArgumentValueError(
            f"split: suffix needs one place for a number, as in '%05d.pickle', got {pattern!r}"
        ) from None

    def save(path: str, block: list[Any]) -> None:
        with open(path, "xb") as stream:
            dumper(block, stream)

    _numbered_files.write("split", pattern, filter(None, _blocks(reader(), line_count)), save)


def cluster_files_reader(
    files_pattern: str,
    trainer_count: int,
    trainer_id: int,
    loader: Callable[[IO[bytes]], Iterable[Any]] | None = None,
    *,
    allow_pickle: bool = False,
) -> Reader:
    """Return a reader of one trainer's share of the files: every `trainer_count`-th, by name.

    `loader(file)` gives a file's samples. Without one the files are pickles, of which only arrays
    and plain containers are read, unless `allow_pickle` lets them run code to make other objects.
    """
    who = "cluster_files_reader"
    if loader is not None:
        check_function(who, "loader", loader)
    elif allow_pickle:
        loader = pickle.load
    pattern = files.path_name(who, files_pattern)
    count = whole_number(who, "trainer_count", trainer_count, 1)
    first = whole_number(who, "trainer_id", trainer_id, 0)
    if first >= count:
        raise ArgumentValueError(f"{who}: trainer_id must be below {count}, got {first}")

    def samples() -> Iterator[Any]:
        for path in shards.expand([pattern])[first::count]:
            with open(path, "rb") as stream:
                if loader is None:
                    yield from pickles.load_plain(stream, path, pickles.IF_TRUSTED)
                else:
                    yield from loader(stream)

    return samples


def convert(output_path: files.Path, reader: Reader, line_count: int, name_prefix: str) -> None:
    """Write the shards `output_path/name_prefix-00000` and on, for `reader.creator.recordio`.

    Samples are divided as by `split`, and shuffled within a shard. The last may be empty. They
    replace all the shards that an earlier call wrote under the same name.
    """
    check_readers("convert", reader)
    line_count = whole_number("convert", "line_count", line_count, 1)
    folder = files.path_name("convert", output_path)
    os.makedirs(folder or ".", exist_ok=True)
    pattern = os.path.join(folder, name_prefix).replace("%", "%%") + "-%05d"

    def save(path: str, block: list[bytes]) -> None:
        random.shuffle(block)
        shards.write(path, block)

    blocks = _blocks(map(_sample_codec.encode, reader()), line_count)
    _numbered_files.write("convert", pattern, blocks, save)


def _modules_with(function: str) -> Iterator[tuple[str, Any]]:
    return ((name, module) for name, module in DATA_SETS.items() if hasattr(module, function))


def fetch_all() -> None:
    """Download every data set that has a `fetch`."""
    for _, module in _modules_with("fetch"):
        module.fetch()


def fetch_all_recordio(path: files.Path) -> None:
    """Write the shards of every data set that has a `convert`, each in a folder under `path`."""
    for name, module in _modules_with("convert"):
        module.convert(os.path.join(path, name))
