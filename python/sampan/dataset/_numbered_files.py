"""Writing the numbered files of a data set in place of all those of an earlier one."""

import contextlib
import glob
import itertools
import os
import re
import shutil
from collections.abc import Callable, Iterable
from typing import Any

from sampan._base import files
from sampan._errors import ArgumentValueError


def write(
    who: str, pattern: str, blocks: Iterable[list[Any]], save: Callable[[str, list[Any]], None]
) -> None:
    """Have `save(path, block)` write the files `pattern % k`, for k from 0.

    The earlier files stay until all the new ones are written, so a failure loses nothing, and the
    blocks may be read from them.
    """
    staged: dict[str, str] = {}
    with contextlib.ExitStack() as stack:
        for index, block in enumerate(blocks):
            path = pattern % index
            if files.is_special(path):
                raise ArgumentValueError(f"{who}: {path!r} is not a regular file")
            staged[path] = stack.enter_context(files.staging(path))
            save(staged[path], block)
            with contextlib.suppress(OSError):  # no earlier file, or a file system without modes
                shutil.copymode(path, staged[path])
        names = (pattern % index for index in itertools.count())
        earlier = list(itertools.takewhile(os.path.lexists, names))
        if strays := _existing(pattern).difference(earlier, staged):
            raise ArgumentValueError(
                f"{who}: {min(strays)} would be read with the new files, and no run of files from "
                f"{pattern % 0} on leads to it; delete or move it, or choose another name"
            )
        # In this order, not even a kill leaves old and new files together.
        for path in reversed(earlier):
            os.unlink(path)
        for path, hidden in staged.items():
            files.publish(hidden, path)


def _existing(pattern: str) -> set[str]:
    """Return the files whose names the pattern gives for some number."""
    marked = re.sub(r"%%|%[^a-zA-Z]*[a-zA-Z]", lambda m: "%" if m[0] == "%%" else "\0", pattern)
    head, tail = marked.split("\0")
    number = re.compile(rf"{re.escape(os.path.basename(head))} *(\d+){re.escape(tail)}$")
    found = map(number.search, glob.glob(f"{glob.escape(head)}*{glob.escape(tail)}"))
    return set(filter(os.path.lexists, (pattern % int(match[1]) for match in found if match)))
