"""Files and folders of a run, on disk or in an object store. TensorStore writes each file whole or not at all."""

import functools
import os
import posixpath
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tensorstore as ts

from octojax.errors import OctojaxError, UnreachableError

_URL = re.compile(r"([^/]+):/+(.*)")  # `Path` leaves a URL with one slash
_MAY_PASS = "UNAVAILABLE", "ABORTED", "DEADLINE_EXCEEDED"
REFUSALS = *_MAY_PASS, "PERMISSION_DENIED", "UNAUTHENTICATED", "RESOURCE_EXHAUSTED"
"""How TensorStore's messages start when the fault is not in a file."""
_RETRIES = {"max_retries": 8, "initial_delay": "0.25s", "max_delay": "30s"}  # over about a minute


@functools.cache
def clients() -> ts.Context:
    """Holds connections and credentials."""
    keys = "environment" if "AWS_ACCESS_KEY_ID" in os.environ else "default"  # which complains if there is no ~/.aws
    return ts.Context(
        {"s3_request_retries": _RETRIES, "gcs_request_retries": _RETRIES, "aws_credentials": {"type": keys}}
    )


@functools.cache
def _bucket(**spec: Any) -> ts.KvStore:
    """Stays open, so that whatever is opened in it needn't look for credentials and a region again."""
    return ts.KvStore.open(spec, context=clients()).result()


def reason(error: Exception) -> str:
    """The cause in a few words, without the source lines and specs that TensorStore adds."""
    found = re.search(r"os_error_code='(\d+)'", str(error))
    if number := int(found[1]) if found else getattr(error, "errno", None):
        return os.strerror(number)
    return re.split(r" \[\w[\w ]*='|\n", str(error))[0][:400]


def error_for(error: Exception) -> type[OctojaxError]:
    return UnreachableError if str(error).startswith(_MAY_PASS) else OctojaxError


class Place:
    """A path, or an `s3://` or `gs://` URL."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        text = os.fspath(location).removeprefix("file://")
        self._scheme, rest = url.groups() if (url := _URL.fullmatch(text)) else ("", text)
        if url and not (self._scheme in ("s3", "gs") and rest):
            raise OctojaxError(
                f"Cannot use {text}. Runs and checkpoints lie on disk, or at s3://BUCKET/ or gs://BUCKET/."
            )
        self.remote = bool(url)
        self._path = posixpath.normpath(rest if url else Path(rest).expanduser().absolute())

    def __str__(self) -> str:
        return f"{self._scheme}://{self._path}" if self.remote else self._path

    __fspath__ = __str__

    def __truediv__(self, name: str | int) -> Place:
        return Place(f"{self}/{name}")

    @property
    def name(self) -> str:
        return posixpath.basename(self._path)

    def spec(self, ending: str = "") -> dict[str, Any]:
        """TensorStore's name for it. A folder's has the `ending` '/'."""
        if not self.remote:
            return {"driver": "file", "path": self._path + ending}
        bucket, _, path = (self._path + ending).partition("/")
        spec: dict[str, Any] = {"driver": "gcs", "bucket": bucket}
        if self._scheme == "s3":
            spec |= {"driver": "s3", "use_conditional_write": True}
            if endpoint := os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"):
                region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION", "us-east-1")
                spec |= {"endpoint": endpoint.rstrip("/"), "aws_region": region}
        _bucket(**spec)
        return spec | {"path": path}

    def _open(self, ending: str = "") -> ts.KvStore:
        return ts.KvStore.open(self.spec(ending), context=clients()).result()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            raise error_for(error)(f"Cannot read {self}: {reason(error)}") from None

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Puts into words any failure to write here, such as a full disk."""
        try:
            yield
        except (OSError, ValueError, RuntimeError) as error:
            raise error_for(error)(
                f"Cannot write {self}: {reason(error)}.\n"
                "Finished checkpoints are intact. Put that right, and run the same command again to go on."
            ) from None

    def version(self) -> tuple[bytes | None, bytes]:
        """A file's contents, or None if it is missing, and a stamp that changes when they do."""
        with self._reading():
            found = self._open().read("").result()
        return found.value if found.state == "value" else None, found.stamp.generation

    def read(self) -> bytes | None:
        return self.version()[0]

    def write(self, contents: bytes | None, stamp: bytes | None = None) -> bool:
        """None deletes the file. With a `stamp`, nothing is done if that is out of date. Returns whether it wrote."""
        with self.writing():
            return bool(self._open().write("", contents, if_equal=stamp).result().generation)

    def names(self) -> set[str]:
        """Of the files and folders just below."""
        with self._reading():
            if self.remote:
                return {key.decode().partition("/")[0] for key in self._open("/").list().result()}
            return {path.name for path in Path(self).glob("*")}

    def clear(self) -> None:
        """Deletes a folder."""
        with self.writing():
            if self.remote:
                self._open("/").delete_range(ts.KvStore.KeyRange()).result()
            elif Path(self).exists():
                shutil.rmtree(self)
