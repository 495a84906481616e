"""Members of archives, read in memory: nothing is unpacked, and links are never followed."""

import codecs
import functools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

from sampan._base import files
from sampan._errors import FormatError

_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_WORD = re.compile(r"[^ \t-\r]+")


def members(path: str, wanted: Callable[[str], Any], what: str) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the wanted files of a tar or zip archive, in its order. `what` describes them."""
    found = False
    with files.reporting_damage(path):
        for name, open_member in _entries(path):
            name = name.removeprefix("./")
            if wanted(name) and not files.is_clutter(name):
                found = True
                with open_member() as stream:
                    yield name, stream
    if not found:
        raise FormatError(f"{path}: the archive has no {what}")


def _entries(path: str) -> Iterator[tuple[str, Callable[[], Any]]]:
    import tarfile
    import zipfile

    with open(path, "rb") as file:
        if file.peek(2).startswith(b"PK"):
            with zipfile.ZipFile(file) as zipped:
                for entry in zipped.infolist():
                    if not entry.is_dir():
                        yield entry.filename, functools.partial(zipped.open, entry)
        else:
            with tarfile.open(fileobj=file) as tar:
                for member in tar:
                    if member.isfile():
                        yield member.name, functools.partial(tar.extractfile, member)


def contents(path: str, wanted: Callable[[str], Any], what: str) -> Iterator[tuple[str, bytes]]:
    """Yield the name and bytes of each wanted file."""
    with files.reporting_damage(path):
        for name, stream in members(path, wanted, what):
            yield name, stream.read()


def read(path: str, ending: str) -> bytes:
    """Return the first file whose name has this ending."""
    return next(contents(path, lambda name: name.endswith(ending), ending))[1]


def lines(path: str, ending: str) -> Iterator[str]:
    """Yield the lines of the files whose names have this ending."""
    with files.reporting_damage(path):
        for _, stream in members(path, lambda name: name.endswith(ending), ending):
            first = stream.readline()
            if first.startswith(_UTF16_MARKS) or not first.endswith(b"\n"):
                yield from split_lines(first + stream.read())
            else:
                yield decode(first)
                yield from map(decode, stream)


def decode(data: bytes) -> str:
    """Return text as UTF-8. Other bytes stay distinct, so that they never merge two words."""
    import webencodings

    try:
        return webencodings.decode(data, webencodings.UTF8, "surrogateescape")[0]
    except UnicodeDecodeError as error:
        raise FormatError(f"a text has UTF-16's mark but is not in UTF-16 ({error})") from None


def split_lines(data: bytes) -> list[str]:
    """Return a text's lines. Unlike `str.splitlines`, only line feeds and returns end one."""
    text = decode(data).replace("\r\n", "\n")
    end = "\n" if "\n" in text else "\r"
    return text.removesuffix(end).split(end) if text else []


def words(text: str) -> list[str]:
    """Split at ASCII white space only, on which the data sets' known vocabulary sizes rest."""
    return _WORD.findall(text)


def number_words(word_lists: Iterable[Iterable[str]], cutoff: int) -> dict[str, int]:
    """Number the words seen more than `cutoff` times, commonest first, and then `<unk>`."""
    counts = Counter(word for word_list in word_lists for word in word_list)
    kept = [word for word, count in counts.items() if count > cutoff and word != "<unk>"]
    kept.sort(key=lambda word: (-counts[word], word))
    return {word: index for index, word in enumerate([*kept, "<unk>"])}
