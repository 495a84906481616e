"""Files in the data sets' raw formats, and a cache that cannot reach beyond this machine."""

import hashlib
import io
import struct
import tarfile
import zipfile
import zlib

from PIL import Image

from sampan.dataset import _download, common


def _bytes(content):
    return content.encode() if isinstance(content, str) else content


def tar(files):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(_bytes(content))
            archive.addfile(member, io.BytesIO(_bytes(content)))
    return stream.getvalue()


def zipped(files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def rar(files):
    """A RAR 3 archive without compression."""

    def block(kind, flags, fields):
        header = struct.pack("<BHH", kind, flags, 7 + len(fields)) + fields
        return struct.pack("<H", zlib.crc32(header) & 0xFFFF) + header

    archive = b"Rar!\x1a\x07\0" + block(0x73, 0, bytes(6))
    for name, content in files.items():
        data = _bytes(content)
        fields = (
            len(data),
            len(data),
            3,
            zlib.crc32(data),
            0x210000,
            20,
            0x30,
            len(name),
            0o100644,
        )
        archive += block(0x74, 0x8000, struct.pack("<IIBIIBBHI", *fields) + name.encode()) + data
    return archive


def picture(pixels, kind="PNG"):
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, kind)
    return stream.getvalue()


class Cache:
    """An empty DATA_HOME, in which files are put by hand."""

    def __init__(self, path, monkeypatch):
        self.path, self._monkeypatch = path, monkeypatch
        monkeypatch.setattr(common, "DATA_HOME", str(path))
        monkeypatch.setattr(_download, "retrieve", self._refuse)

    @staticmethod
    def _refuse(url, *_):
        raise AssertionError(f"a test tried to download {url}")

    def write(self, name, content):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_bytes(content))

    def put(self, module, constant, content, folder=None, accept=True):
        """Save the file of a module's URL constant, and set the MD5 constant to match."""
        folder = folder or module.__name__.rpartition(".")[2]
        self.write(f"{folder}/{getattr(module, constant).rpartition('/')[2]}", content)
        if accept:
            md5 = hashlib.md5(_bytes(content)).hexdigest()
            self._monkeypatch.setattr(module, constant.replace("URL", "MD5"), md5)
