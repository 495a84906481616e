"""Packing folders of images into batches of JPEGs, with their mean."""

import io
import os
import random
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan._base import files as _files
from sampan._base.checks import whole_number
from sampan._errors import FormatError
from sampan.legacy.utils import preprocess_util
from sampan.legacy.utils.image_util import crop_img, load_image, resize_image
from sampan.legacy.utils.preprocess_util import Dataset, Label

__all__ = ["DiskImage", "ImageClassificationDatasetCreater", "resize_image"]


class DiskImage:
    """An image file, scaled to a short side of `target_size` each time that it is read."""

    def __init__(self, path: str, target_size: int, color: bool = True) -> None:
        self.path, self.target_size, self.color = path, target_size, color

    def convert_to_array(self) -> NDArray[Any]:
        """Return the pixels, channels first."""
        pixels = np.array(self._scaled())
        return pixels.transpose(2, 0, 1) if self.color else pixels

    def convert_to_paddle_format(self) -> bytes:
        """Return the image as a JPEG."""
        contents = io.BytesIO()
        self._scaled().save(contents, "jpeg")
        return contents.getvalue()

    def _scaled(self) -> Any:
        return resize_image(load_image(self.path, self.color), self.target_size)


class ImageClassificationDatasetCreater(preprocess_util.DatasetCreater):
    """Packs `train/<class>/*` and `test/<class>/*` under `data_path` into `batches/`.

    Args:
        data_path: The folder of the data set.
        target_size: The length that each image's short side gets.
        color: Whether to store RGB or grey.
    """

    def __init__(self, data_path: str, target_size: int, color: bool = True) -> None:
        super().__init__(data_path)
        self.target_size = whole_number(type(self).__name__, "target_size", target_size, 1)
        self.color = color
        self.keys = ["images", "labels"]

    def create_dataset_from_dir(self, path: str) -> tuple[Dataset, dict[str, int]]:
        """Return the images in a folder of classes, and the classes' numbers by name."""
        classes = preprocess_util.get_label_set_from_dir(path)
        files = (
            (file, name)
            for name in classes
            for file in preprocess_util.list_images(os.path.join(path, name))
        )
        return self._shuffled(files, classes), classes

    def create_dataset_from_list(self, path: str) -> tuple[Dataset, dict[str, int]]:
        """Return the images of a file with a path and a class's name on each line."""
        files = []
        with _files.open_inflated(path) as stream:
            for number, line in enumerate(_files.text_lines(stream, path), start=1):
                words = line.strip().rsplit(maxsplit=1)
                if len(words) == 1:
                    raise FormatError(f"{path}, line {number}: needs a path, a space and a class")
                if words:
                    files.append((words[0], words[1]))
        classes = {name: i for i, name in enumerate(sorted({name for _, name in files}))}
        return self._shuffled(files, classes), classes

    def create_meta_file(self, data: Dataset) -> None:
        """Write the mean of the images' centres, with their size and the number of classes."""
        total = np.zeros(())
        for picture, _ in data.data:
            total = total + crop_img(
                picture.convert_to_array(), self.target_size, self.color
            ).astype("d")
        meta = {
            "data_mean": (total / len(data.data)).astype(np.int32).ravel(),
            "image_size": self.target_size,
            "mean_image_size": self.target_size,
            "num_classes": self.num_classes,
            "color": self.color,
        }
        preprocess_util.save_file(meta, os.path.join(self.output_path, self.meta_filename))

    def _shuffled(self, files: Iterable[tuple[str, str]], classes: dict[str, int]) -> Dataset:
        samples = Dataset([], self.keys)
        for file, name in files:
            picture = DiskImage(file, self.target_size, self.color)
            samples.data.append((picture, Label(classes[name], name)))
        random.shuffle(samples.data)
        return samples
