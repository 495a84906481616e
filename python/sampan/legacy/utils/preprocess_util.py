"""Packing a data set with a folder for each class into pickled batches.

As classic programs expect, a star import also gives the modules `collections`, `math`, `os`,
`pickle` and `random`.
"""

import collections
import math
import os
import pickle
import random
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from sampan._base import files
from sampan._base.checks import whole_number
from sampan._errors import DataError

__all__ = [
    "Dataset",
    "DatasetCreater",
    "Label",
    "collections",
    "exclude_pattern",
    "get_label_set_from_dir",
    "list_dirs",
    "list_files",
    "list_images",
    "math",
    "os",
    "pickle",
    "random",
    "save_file",
    "save_list",
]


def save_file(data: object, filename: files.Path) -> None:
    """Write a pickle, whole or not at all."""
    with files.replacing(files.path_name("save_file", filename)) as stream:
        pickle.dump(data, stream, protocol=4)


def save_list(l: Iterable[str], outfile: files.Path) -> None:  # noqa: E741
    """Write strings with a newline between each two, whole or not at all."""
    with files.replacing(files.path_name("save_list", outfile)) as stream:
        stream.write("\n".join(l).encode(errors="surrogateescape"))


def exclude_pattern(f: str) -> bool:
    """Tell whether a name is that of a hidden file or an editor's backup."""
    return f.startswith(".") or f.endswith("~")


def _visible(path: str) -> list[str]:
    names = sorted(os.listdir(path), key=os.fsencode)
    return [os.path.join(path, name) for name in names if not exclude_pattern(name)]


def list_dirs(path: str) -> list[str]:
    """Return the paths of the folders in a folder, sorted."""
    return list(filter(os.path.isdir, _visible(path)))


def list_files(path: str) -> list[str]:
    """Return the paths of the files in a folder, sorted."""
    return list(filter(os.path.isfile, _visible(path)))


def list_images(path: str, exts: Collection[str] = ("jpg", "png", "bmp", "jpeg")) -> list[str]:
    """Return the paths of the files that have one of these suffixes, in either case."""
    suffixes = tuple("." + suffix.lower() for suffix in exts)
    return [name for name in list_files(path) if name.lower().endswith(suffixes)]


def get_label_set_from_dir(path: str) -> dict[str, int]:
    """Number the folders in a folder in the order of their names."""
    return {os.path.basename(folder): label for label, folder in enumerate(list_dirs(path))}


@dataclass(frozen=True)
class Label:
    """A class's number and name."""

    label: int
    name: str

    def convert_to_paddle_format(self) -> int:
        """Return what a batch stores."""
        return int(self.label)


@dataclass
class Dataset:
    """Samples, with an item for each of `keys`. Each item has `convert_to_paddle_format()`."""

    data: list[Sequence[Any]]
    keys: list[str]

    def permute(self, key_id: int | None, num_per_batch: int) -> None:
        """Shuffle. The labels in column `key_id`, if given, get spread evenly over any batches."""
        random.shuffle(self.data)
        if key_id is None:
            return
        classes = collections.defaultdict(list)
        for sample in self.data:
            classes[sample[key_id].label].append(sample)
        placed = [
            ((rank + 0.5) / len(members), sample)
            for members in classes.values()
            for rank, sample in enumerate(members)
        ]
        self.data = [sample for _, sample in sorted(placed, key=lambda pair: pair[0])]


class DatasetCreater:
    """Writes the batches. A subclass gives `create_dataset_from_dir` and `create_meta_file`.

    The attributes, which may be changed before `create_batches`, name the folders and files.
    """

    def __init__(self, data_path: str) -> None:
        self.data_path = data_path
        self.train_dir_name = "train"
        self.test_dir_name = "test"
        self.batch_dir_name = "batches"
        self.num_per_batch = 50000
        self.meta_filename = "batches.meta"
        self.train_list_name = "train.list"
        self.test_list_name = "test.list"
        self.label_set_name = "labels.pkl"
        self.output_path = self._default_output = os.path.join(data_path, self.batch_dir_name)
        self.overwrite = False
        self.permutate_key = "labels"
        self.from_list = False
        self.num_classes = 0

    def create_dataset(self, path: str) -> tuple[Dataset, dict[str, int]]:
        """Return the samples at `path`, a folder or with `from_list` a file, and their classes."""
        read = self.create_dataset_from_list if self.from_list else self.create_dataset_from_dir
        return read(path)

    def create_dataset_from_dir(self, path: str) -> tuple[Dataset, dict[str, int]]:
        """Return the samples in a folder of classes, and the classes' numbers by name."""
        raise NotImplementedError(f"{type(self).__name__} must define create_dataset_from_dir")

    def create_dataset_from_list(self, path: str) -> tuple[Dataset, dict[str, int]]:
        """Return the samples that a file lists, and the classes' numbers by name."""
        raise NotImplementedError(f"{type(self).__name__} must define create_dataset_from_list")

    def create_meta_file(self, data: Dataset) -> None:
        """Write what a provider must know of the training set."""
        raise NotImplementedError(f"{type(self).__name__} must define create_meta_file")

    def create_batches(self) -> str:
        """Write all files and return their folder; only with `overwrite` if they are there."""
        if self.output_path == self._default_output:  # it follows `batch_dir_name`
            self._default_output = os.path.join(self.data_path, self.batch_dir_name)
            self.output_path = self._default_output
        # This file is written last, so a run that broke off is not taken for a finished one.
        train_list = os.path.join(self.output_path, self.train_list_name)
        if os.path.exists(train_list) and not self.overwrite:
            return self.output_path
        count = whole_number("create_batches", "num_per_batch", self.num_per_batch, 1)
        train, classes = self.create_dataset(os.path.join(self.data_path, self.train_dir_name))
        test, others = self.create_dataset(os.path.join(self.data_path, self.test_dir_name))
        if not train.data:
            raise DataError(
                f"create_batches: found no samples in {self.train_dir_name!r} of "
                f"{self.data_path!r}, which must have a folder for each class"
            )
        if others != classes:
            raise DataError(
                f"create_batches: the training set has the classes {list(classes)}, but the test "
                f"set has {list(others)}"
            )
        key = self.permutate_key
        train.permute(train.keys.index(key) if key in train.keys else None, count)
        self.num_classes = len(classes)

        os.makedirs(self.output_path, exist_ok=True)
        if os.path.exists(train_list):
            os.remove(train_list)
        train_batches = self._write(train, "train", count)
        test_batches = self._write(test, "test", count)
        save_file(classes, os.path.join(self.output_path, self.label_set_name))
        self.create_meta_file(train)
        save_list(test_batches, os.path.join(self.output_path, self.test_list_name))
        save_list(train_batches, train_list)
        return self.output_path

    def _write(self, samples: Dataset, prefix: str, count: int) -> list[str]:
        paths = []
        for number, begin in enumerate(range(0, len(samples.data), count)):
            columns = zip(*samples.data[begin : begin + count], strict=True)
            batch = {
                key: [item.convert_to_paddle_format() for item in column]
                for key, column in zip(samples.keys, columns, strict=True)
            }
            paths.append(os.path.join(self.output_path, f"{prefix}_batch_{number:03d}"))
            save_file(batch, paths[-1])
        return paths
