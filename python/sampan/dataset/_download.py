"""Fetching a file so that it appears whole and checked, or not at all."""

import hashlib
import os
import sys

from sampan._base import files
from sampan._errors import Error, FormatError

_ATTEMPTS = 3
_TIMEOUT_SECONDS = 30


class DownloadError(Error, RuntimeError):
    """A file that could not be fetched."""


class ChecksumError(FormatError, RuntimeError):
    """A file in the cache that is not the expected one."""


def digest(path: files.Path, algorithm: str) -> str:
    """Return a file's checksum in lower-case hexadecimal."""
    checksum = hashlib.new(algorithm, usedforsecurity=False)
    with open(path, "rb") as stream:
        while block := stream.read(1 << 20):
            checksum.update(block)
    return checksum.hexdigest()


def retrieve(url: str, path: str, algorithm: str, expected: str | None) -> None:
    """Download `url` as `path`, which does not exist yet."""
    import ftplib

    import pooch

    print(f"Cache file {path} not found, downloading {url}")
    os.makedirs(os.path.dirname(path), exist_ok=True)
    kind = pooch.FTPDownloader if url.startswith("ftp:") else pooch.HTTPDownloader
    with files.staging(path) as partial:
        for _ in range(_ATTEMPTS):
            try:
                kind(progressbar=True, timeout=_TIMEOUT_SECONDS)(url, partial, None)
            except (OSError, EOFError, ValueError, ftplib.Error) as error:
                cause = str(error)
                continue
            if expected is None or (actual := digest(partial, algorithm)) == expected:
                if not os.path.exists(path):  # another process, or the user, may have been faster
                    files.publish(partial, path)
                return
            cause = f"its {algorithm.upper()} is {actual}, not {expected}"
    raise DownloadError(
        f"cannot download {url} in {_ATTEMPTS} attempts ({cause}); get the file some other way "
        f"and save it as {path}"
    )


def wrong_checksum(path: str, expected: str, actual: str) -> ChecksumError:
    """Return the error for a user's own copy, naming the constant that would accept it."""
    constants = [
        f"set {name}.{constant} = {actual!r}"
        for name, module in list(sys.modules.items())
        if name.startswith("sampan.dataset.")
        for constant, value in vars(module).items()
        if "MD5" in constant and value == expected
    ]
    cure = constants[0] if constants else f"pass md5sum={actual!r}"
    return ChecksumError(
        f"{path} has MD5 {actual}, not {expected}, and was left as it is. To use this copy, "
        f"{cure}; to download the usual one, move it away"
    )
