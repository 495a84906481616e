"""WordNet's noun definitions, each with the class that its lexicographers filed it under."""

import io
import re
import tarfile
from pathlib import Path
from typing import NamedTuple

from sampan._base.files import text_lines
from sampan._errors import FormatError

INSTALLED = Path("/usr/share/wordnet/data.noun")
URL = "https://wordnetcode.princeton.edu/3.0/WNdb-3.0.tar.gz"
SHA256 = "658b1ba191f5f98c2e9bae3e25c186013158f30ef779f191d2a44e5d25046dc8"
MAX_BYTES = 128 << 20  # the real file has 15 MB
MIN_DEFINITIONS = 10

# WordNet numbers these from 3, and calls the first one "Tops".
CLASSES = (
    "general", "act", "animal", "artifact", "attribute", "body", "cognition", "communication",
    "event", "feeling", "food", "group", "location", "motive", "object", "person", "phenomenon",
    "plant", "possession", "process", "quantity", "relation", "shape", "state", "substance", "time",
)  # fmt: skip
_FIRST_CLASS = 3

_LICENCE_LINE = re.compile(r"[0-9]{1,2}( .*)?")
_ENTRY = re.compile(r"[0-9]{8} ([0-9]{2}) n [0-9a-f]{2} [^|]+\| ([^|]+)")


class Definition(NamedTuple):
    """A definition, and the index of its class in CLASSES."""

    text: str
    label: int


def load(path: Path | None = None) -> list[Definition]:
    """Read `data.noun`, or the folder that holds it: by default the system's, else a download."""
    if path is None:
        if not INSTALLED.is_file():
            return _download()
        path = INSTALLED
    if path.is_dir():
        path /= "data.noun"
    with path.open("rb") as stream:
        return _parse(stream.read(MAX_BYTES + 1), str(path))


def _download() -> list[Definition]:
    import pooch  # slow to import, and seldom needed

    advice = "install Debian's wordnet-base, or name a data.noun file with --wordnet"
    try:
        path = pooch.retrieve(
            URL,
            known_hash=f"sha256:{SHA256}",
            path=pooch.os_cache("sampan"),
            downloader=pooch.HTTPDownloader(progressbar=True, timeout=30),
        )
    except OSError as error:
        raise OSError(f"cannot download {URL} ({error}); {advice}") from error
    except ValueError as error:
        raise FormatError(f"{URL}: the download has the wrong SHA-256; {advice}") from error
    with tarfile.open(path) as archive:
        member = archive.extractfile("dict/data.noun")
        assert member is not None  # the checksum fixes the contents
        return _parse(member.read(), f"{path}: dict/data.noun")


def _parse(data: bytes, source: str) -> list[Definition]:
    if len(data) > MAX_BYTES:
        raise FormatError(f"{source}: over {MAX_BYTES:,} bytes, too large for WordNet's data.noun")
    definitions: list[Definition] = []
    for number, line in enumerate(text_lines(io.BufferedReader(io.BytesIO(data)), source), 1):
        line = " ".join(line.split())
        if line and (definitions or not _LICENCE_LINE.fullmatch(line)):
            definitions.append(_definition(line, f"{source}, line {number}"))
    if len(definitions) < MIN_DEFINITIONS:
        raise FormatError(
            f"{source}: found {len(definitions)} noun definitions, "
            f"expected at least {MIN_DEFINITIONS}"
        )
    return definitions


def _definition(line: str, place: str) -> Definition:
    entry = _ENTRY.fullmatch(line)
    if not entry:
        raise FormatError(
            f"{place}: expected an entry of WordNet's data.noun "
            f"('OFFSET CLASS n ... | definition'), got {line[:60]!r}"
        )
    label = int(entry[1]) - _FIRST_CLASS
    if not 0 <= label < len(CLASSES):
        raise FormatError(f"{place}: class {entry[1]} is not a class of nouns (03 to 28)")
    return Definition(entry[2], label)
