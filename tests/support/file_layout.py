"""docs/files.md implemented a second time, to make files that Sampan would not write."""

import json
import struct
import zlib
from pathlib import Path

# Each was written when its version was new. They must open for ever, so never make them again.
VERSION_1 = Path(__file__).parents[1] / "files" / "version_1"
VERSION_2 = VERSION_1.with_name("version_2")


def take_apart(data):
    (length,) = struct.unpack_from("<Q", data)
    return json.loads(data[8 : 8 + length]), data[8 + length :]


def sealed(header, values):
    """Return a file with a correct checksum."""
    header["__metadata__"]["checksum"] = "0" * 8
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-(8 + len(text)) % 64)
    data = struct.pack("<Q", len(text)) + text + values
    return data[:37] + b"%08x" % zlib.crc32(data) + data[45:]
