"""The names, arguments and name stems that classic programs rely on, from signatures.txt."""

import importlib
import re
from pathlib import Path
from typing import NamedTuple


class Entry(NamedTuple):
    path: str
    positional: list
    keywords: list
    stem: str | None

    def resolve(self):
        module, name = self.path.split(".")
        return getattr(importlib.import_module(f"sampan.{module}"), name)


def _entry(line):
    path, arguments, stem = re.fullmatch(r"([\w.]+)\((.*)\)(?: -> (\w+))?", line).groups()
    positional, _, keywords = arguments.partition(", *, ")
    split = [[item for item in part.split(", ") if item] for part in (positional, keywords)]
    return Entry(path, *split, stem)


_LINES = Path(__file__).with_name("signatures.txt").read_text().splitlines()
ENTRIES = [_entry(line) for line in _LINES if not line.startswith("#")]
