"""A model's files, in a folder or on the Hugging Face hub."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

from sampan._base.extras import require
from sampan._errors import Error, FormatError, warn_once

# Every model has one of them at its top, though its modules may lie in folders.
_FIRST_FILES = ["config.json", "modules.json"]
_LONGEST_NAME = 255
LARGEST_TEXT = 256 << 20  # bytes of settings or of a vocabulary, which are read whole


class UnavailableError(Error, OSError):
    """A model that cannot be found or fetched."""


def library(name: str) -> Any:
    """Import a package of the extra."""
    return require(name, "pretrained", "sampan.pretrained")


class Source:
    """The files in a folder. `title` names the model in messages."""

    # Whether nobody writes to the files, so that weights may be read from them after loading.
    is_immutable = False

    def __init__(self, folder: Path, title: str) -> None:
        self.folder, self.title = folder, title

    def find(self, file: str) -> Path | None:
        """Return a file's path, or None if the model has no such file."""
        path = self._inside(file)
        return path if path.is_file() else None

    def has(self, file: str) -> bool:
        """Tell whether there is such a file, without fetching it."""
        return self._inside(file).is_file()

    def need(self, file: str) -> Path:
        """Return the path of a file that the model must have."""
        if (path := self.find(file)) is None:
            raise self.error(f"it has no {file}")
        return path

    def read(self, path: Path) -> bytes:
        """Return the whole of a file of settings or of tokens."""
        if (size := path.stat().st_size) > LARGEST_TEXT:
            raise self.error(f"{path.name} has {size:,} bytes, but may have {LARGEST_TEXT:,}")
        return path.read_bytes()

    def json(self, file: str, kind: type = dict, required: bool = False) -> Any:
        """Return a JSON file's contents. One that is absent and not required is empty."""
        if (path := self.need(file) if required else self.find(file)) is None:
            return kind()
        data = self.read(path)
        try:
            contents = json.loads(data)
        except (ValueError, RecursionError) as error:
            raise self.error(f"{file} is cut off or damaged ({error})") from None
        if not isinstance(contents, kind):
            raise self.error(f"{file} holds a {type(contents).__name__}, not a {kind.__name__}")
        return contents

    def error(self, problem: str) -> FormatError:
        """Return the exception for a model that cannot be loaded."""
        return FormatError(f"cannot load {self.title!r}: {problem}")

    @contextlib.contextmanager
    def interpreting(self, files: str) -> Iterator[None]:
        """Blame some files for the settings in them that have the wrong form."""
        try:
            yield
        except FormatError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
            raise self.error(f"{files} is damaged ({type(error).__name__}: {error})") from error

    def _inside(self, file: str) -> Path:
        """The names of shards and modules come from the model's own files."""
        # The hub's client also refuses what would lead outside on Windows.
        parts = file.replace("\\", "/").split("/")
        is_anchored = any(PureWindowsPath(part).anchor for part in file.split("/"))
        if file.startswith("/") or is_anchored or ".." in parts:
            raise self.error(f"it names {file!r}, which lies outside its folder")
        if len(file.encode(errors="replace")) > _LONGEST_NAME:
            raise self.error(f"it names {file!r:.80}, which is too long for a file")
        return self.folder / file


class HubSource(Source):
    """One commit of a repository. A file is downloaded when it is first needed.

    With no revision, the commit in the cache serves, so that loading again makes no request.
    """

    is_immutable = True  # the cache names a file after its contents, and only adds or removes it

    def __init__(self, name: str, revision: str | None) -> None:
        self._hub, self._errors = library("huggingface_hub"), library("huggingface_hub.errors")
        self.title = name
        with self._asking():
            known = (self._hub.try_to_load_from_cache(name, file) for file in _FIRST_FILES)
            cached = [path for path in known if isinstance(path, str) and revision is None]
            folder = Path(cached[0]).parent if cached else self._snapshot(revision)
        super().__init__(folder, name)
        self._commit = self.folder.name
        self._files: set[str] | None = None

    def find(self, file: str) -> Path | None:
        """Return a file's path in the cache, or None if the model has no such file."""
        if (path := super().find(file)) is not None or not self.has(file):
            return path
        with self._asking(file):
            return Path(self._hub.hf_hub_download(self.title, file, revision=self._commit))

    def has(self, file: str) -> bool:
        """Tell whether there is such a file, without fetching it."""
        if super().has(file):
            return True
        known = self._hub.try_to_load_from_cache(self.title, file, revision=self._commit)
        if known is not None:  # the mark of an absent file
            return False
        if self._files is None:
            self._files = self._listing()
        return file in self._files

    def _snapshot(self, revision: str | None) -> Path:
        """This also caches the list of files, which tells later loads what is absent."""
        download = self._hub.snapshot_download
        return Path(download(self.title, revision=revision, allow_patterns=_FIRST_FILES))

    def _listing(self) -> set[str]:
        for _ in range(2):
            with contextlib.suppress(self._errors.CachedRepoTreeNotFoundError):
                files = self._hub.get_cached_repo_tree(self.title, revision=self._commit)
                return {file.path for file in files}
            with self._asking():
                self._snapshot(self._commit)
        warn_once(
            f"the hub cannot be reached to list the files of {self.title!r}, so those in the cache "
            "are taken to be all of them"
        )
        return set()

    @contextlib.contextmanager
    def _asking(self, file: str = "it") -> Iterator[None]:
        errors, start = self._errors, f"cannot load {self.title!r}"
        try:
            yield
        except errors.HFValidationError as error:
            raise UnavailableError(
                f"{start}: there is no such file or folder, and it is not a name on the hub"
            ) from error
        except errors.GatedRepoError as error:
            raise UnavailableError(f"{start}: it is gated; get access, and log in") from error
        except errors.RepositoryNotFoundError as error:
            raise UnavailableError(
                f"{start}: there is no such folder, and the hub has no such model or it is private"
            ) from error
        except errors.RevisionNotFoundError as error:
            raise UnavailableError(f"{start}: the hub has no such revision of it") from error
        except Exception as error:  # the classes depend on the hub's HTTP client
            cause = error.__cause__ or error
            reason = (
                "HF_HUB_OFFLINE forbids using the network"
                if self._hub.is_offline_mode()
                else f"fetching it over the network failed ({type(cause).__name__}: {cause})"
            )
            raise UnavailableError(f"{start}: {file} is not in the cache, and {reason}") from error
