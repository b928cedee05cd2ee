"""Folders on disk or in an object store, read by byte range, and safe writing to those on disk."""

import io
import os
import posixpath
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import urlsplit

import fsspec
import tenacity
from filelock import FileLock, Timeout

from octojax.errors import OctojaxError, UnreachableError

CONNECTIONS = 64
"""Requests that one process keeps in flight."""
_BLOCK = 16 << 20
_ATTEMPTS = 9  # over about a minute
_EXTRAS = {"s3": "s3", "gs": "gcs", "gcs": "gcs", "http": "http", "https": "http"}
_requests = ThreadPoolExecutor(CONNECTIONS, "octojax-request")


class Stat(NamedTuple):
    size: int
    stamp: str
    """Changes when the file does."""


def _may_pass(error: BaseException) -> bool:
    """Whether trying again could help. Each store's client raises types of its own, so the rest are named."""
    status = getattr(error, "status", None) or getattr(error, "code", None)
    if isinstance(status, int) and status >= 400:
        return status >= 500 or status in (408, 429)
    if isinstance(error, FileNotFoundError) and error.__cause__:  # fsspec reports any failed HTTP look-up as this
        return _may_pass(error.__cause__)
    lasting = FileNotFoundError | PermissionError | ValueError | TypeError | OctojaxError
    return isinstance(error, Exception) and not isinstance(error, lasting) and "Credentials" not in type(error).__name__


_retrying = tenacity.retry(
    retry=tenacity.retry_if_exception(_may_pass),
    wait=tenacity.wait_random_exponential(0.25, max=30),
    stop=tenacity.stop_after_attempt(_ATTEMPTS),
    reraise=True,
)


class Folder:
    """`url` is a path, or a URL that fsspec opens. A missing file raises FileNotFoundError."""

    def __init__(self, url: str | os.PathLike[str]) -> None:
        url = os.fspath(url).removeprefix("file://")
        protocol = fsspec.core.split_protocol(url)[0]
        self.remote = protocol is not None
        if self.remote and urlsplit(url).password:
            raise OctojaxError("A URL with a password in it would be saved with the run. Set it in fsspec's config.")
        self.url = url.rstrip("/") if self.remote else os.path.normpath(Path(url).expanduser().absolute())
        options = {}
        if protocol == "s3":  # whose client keeps to 10 connections unless it is told
            own = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
            options["config_kwargs"] = {"max_pool_connections": CONNECTIONS} | own
        try:
            self._files = fsspec.filesystem(protocol or "file", **options)
        except (ImportError, ValueError) as error:
            remedy = f"Install the extra: pip install '.[{_EXTRAS[protocol]}]'" if protocol in _EXTRAS else error
            raise OctojaxError(f"Cannot open {url}. {remedy}") from None

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> Folder:
        return Folder(self.path(name))

    @property
    def name(self) -> str:
        return posixpath.basename(self.url)

    @property
    def real(self) -> Folder:
        """With links followed."""
        return self if self.remote else Folder(Path(self.url).resolve())

    @property
    def parent(self) -> Folder:
        return self if self.remote and not urlsplit(self.url).path else Folder(posixpath.dirname(self.url))

    def path(self, name: str) -> str:
        return posixpath.join(self.url, name)

    def _ask[Result](self, name: str, request: Callable[[str], Result]) -> Result:
        try:
            return (_retrying(request) if self.remote else request)(self.path(name))
        except (FileNotFoundError, NotADirectoryError) as error:
            if error.__cause__ and _may_pass(error):
                raise UnreachableError(f"Cannot read {self.path(name)}: {error.__cause__}") from None
            raise FileNotFoundError(f"There is no {self.path(name)}.") from None
        except Exception as error:  # each store's client raises types of its own
            kind = UnreachableError if self.remote and _may_pass(error) else OctojaxError
            raise kind(f"Cannot read {self.path(name)}: {str(error) or type(error).__name__}") from None

    def folders(self) -> list[Folder]:
        """Those just below this one, bar the hidden."""
        entries = self._ask("", lambda path: self._files.ls(path, detail=True))
        names = [
            posixpath.basename(entry["name"].rstrip("/"))
            for entry in entries
            if entry["type"] == "directory" or entry.get("islink")
        ]
        return [self / name for name in sorted(set(names)) if not name.startswith(".")]

    def stats(self, names: Sequence[str]) -> list[Stat | None]:
        """None for a file that is missing."""

        def stat(name: str) -> Stat | None:
            try:
                if not self.remote:
                    return Stat((found := self._ask(name, os.stat)).st_size, str(found.st_mtime_ns))
                info = self._ask(name, self._files.info)
            except FileNotFoundError:
                return None
            return Stat(info["size"], str([info.get(key) for key in ("ETag", "etag", "Last-Modified")]))

        return list((_requests.map if self.remote else map)(stat, names))

    def file(self, name: str) -> bytes | None:
        """All of a small file, or None if it is missing."""
        try:
            return self._ask(name, self._files.cat_file)
        except FileNotFoundError:
            return None

    def read(self, name: str, start: int, end: int) -> bytes:
        """Fewer bytes come back if the file ends early."""
        if not self.remote:
            return self._ask(name, lambda path: _read_local(path, start, end))
        data = self._ask(name, lambda path: self._files.cat_file(path, start=start, end=end)) if end > start else b""
        if len(data) > end - start:
            raise OctojaxError(f"The server of {self} does not answer range requests. Download the dataset first.")
        return data

    def read_many(self, ranges: Sequence[tuple[str, int, int]]) -> list[bytes]:
        return list((_requests.map if self.remote else map)(lambda request: self.read(*request), ranges))

    def open(self, name: str, size: int, start: int = 0) -> BinaryIO:
        """For reading in order from `start` to the end, in large pieces that are each retried."""
        return io.BufferedReader(_Stream(self, name, start, size), _BLOCK if self.remote else 1 << 20)


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Makes a folder on disk, and keeps other jobs out of it."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise OctojaxError(f"Another job is writing to {folder}. Wait for it, or choose another folder.") from None
    with lock:
        yield


@contextmanager
def durable(path: Path) -> Iterator[BinaryIO]:
    """A file that takes its name once all of it is on the disk."""
    # A worker of a killed job may still be writing this file, so each process has its own.
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    parent = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(parent)
    finally:
        os.close(parent)


def write_whole(path: Path, contents: bytes) -> None:
    with durable(path) as file:
        file.write(contents)


def _read_local(path: str, start: int, end: int) -> bytes:
    with io.FileIO(path) as file:
        return os.pread(file.fileno(), end - start, start)


class _Stream(io.RawIOBase):
    def __init__(self, folder: Folder, name: str, position: int, size: int) -> None:
        self._folder, self._name, self._position, self._size = folder, name, position, size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._folder.read(self._name, self._position, min(self._position + len(buffer), self._size))
        buffer[: len(data)], self._position = data, self._position + len(data)
        return len(data)
