"""A classic model folder: a value file for each parameter, among files that do not matter."""

import os
import re

from sampan._errors import FormatError
from sampan._formats import archive
from sampan._formats.parameter_config import ParameterConfig

_AUTOMATIC_NAME = re.compile(r"_.*\.w(\d+|bias)")


def read(folder: str) -> list[archive.Entry]:
    """Read the value files, by name. Only an unpacked archive has shapes; others give one row."""
    names = sorted(entry.name for entry in os.scandir(folder) if entry.is_file())
    configs = {}
    for name in names:
        if name.endswith(archive.CONFIG_SUFFIX) and not name.startswith("._"):
            with open(os.path.join(folder, name), "rb") as file:
                source, size = archive.Source(file), os.fstat(file.fileno()).st_size
                if source.holds_config(name, size):
                    config = archive.read_config(source, name, size)
                    configs[config.name] = config
    if missing := configs.keys() - set(names):
        raise FormatError(f"the folder {folder!r} has no values for parameter {min(missing)!r}")

    entries = []
    for name in names:
        with open(os.path.join(folder, name), "rb") as file:
            expected = name in configs or _AUTOMATIC_NAME.fullmatch(name)
            # Another layout is a small number in the first byte, and is refused below.
            if not (expected or archive.starts_as_values(b"\0" + file.peek(8)[1:8])):
                continue
            source = archive.Source(file)
            value = source.read_value_member(name, os.fstat(file.fileno()).st_size)
        if isinstance(value, str):
            source.refuse(value)
        if name != os.fsencode(name).decode(errors="replace"):
            source.refuse("has a name that is not UTF-8, and so cannot be a parameter; rename it")
        config = configs.get(name) or ParameterConfig(name, value.width)
        if value.width != config.size or not config.size:
            source.refuse(f"has {value.width} values for {name!r}, whose shape is {config.shape}")
        entries.append((config, value))
    if not entries:
        raise FormatError(
            f"the folder {folder!r} holds no parameter files; name one checkpoint, or the folder "
            "of one pass, such as output/pass-00000"
        )
    return entries
