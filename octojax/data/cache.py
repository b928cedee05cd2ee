"""The user's cache of indexes and prepared steps: folders of memory-mapped columns, each built once."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np
import platformdirs
from filelock import FileLock

from octojax.errors import OctojaxError

_MANIFEST, _DATA = "manifest.json", "columns.bin"
_ALIGNMENT = 64


def cache_root() -> Path:
    return Path(os.environ.get("OCTOJAX_CACHE") or platformdirs.user_cache_dir("octojax")).expanduser().absolute()


def digest(*parts: Any) -> str:
    """A short hash of values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]


class ColumnWriter:
    """Appends rows to named columns straight on disk, so that memory does not grow with the data."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self._folder, self._stack = folder, stack
        self._files: dict[str, IO[bytes]] = {}
        self.columns: dict[str, dict[str, Any]] = {}

    def rows(self, name: str) -> int:
        return self.columns[name]["shape"][0] if name in self.columns else 0

    def append(self, name: str, rows: np.ndarray) -> None:
        if name not in self._files:
            self._files[name] = self._stack.enter_context(tempfile.TemporaryFile(dir=self._folder))  # noqa: SIM115
            self.columns[name] = {"dtype": rows.dtype.str, "shape": [0, *rows.shape[1:]]}
        self._files[name].write(np.ascontiguousarray(rows).data)
        self.columns[name]["shape"][0] += len(rows)

    def append_string(self, name: str, text: str | bytes) -> None:
        """Adds to what `Columns.strings` gives."""
        data = text if isinstance(text, bytes) else text.encode(errors="replace")
        self.append(f"text/{name}", np.frombuffer(data, np.uint8))
        self.append(f"ends/{name}", np.array([self.rows(f"text/{name}")], np.int64))

    def finish(self) -> None:
        """Joins the columns, because each mapped file takes one of a process's few descriptors."""
        with (self._folder / _DATA).open("wb") as whole:
            for name, file in self._files.items():
                whole.write(bytes(_ALIGNMENT - whole.tell() % _ALIGNMENT))
                self.columns[name]["offset"] = whole.tell()
                file.seek(0)
                shutil.copyfileobj(file, whole, 1 << 20)
                file.close()


class Strings(Sequence[str]):
    """Texts that stay on disk until they are asked for: UTF-8 `data`, and the `ends` `[n]` of each within it."""

    def __init__(self, data: np.ndarray, ends: np.ndarray) -> None:
        self._data, self._ends = data, ends

    def __len__(self) -> int:
        return len(self._ends)

    def __getitem__(self, number: Any) -> Any:
        return self.raw(number).decode(errors="replace")

    def raw(self, number: int) -> bytes:
        number = range(len(self))[number]
        return self._data[self._ends[number - 1] if number else 0 : self._ends[number]].tobytes()


class Columns:
    """A finished cache entry. It pickles as its path, so worker processes share its pages."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        self.notes: dict[str, Any] = manifest["notes"]
        data = np.memmap(folder / _DATA, mode="r").data if manifest["columns"] else b""
        self._columns = {name: np.ndarray(buffer=data, **column) for name, column in manifest["columns"].items()}

    def __getitem__(self, name: str) -> np.ndarray:
        return self._columns[name]

    def strings(self, name: str) -> Strings:
        return Strings(self[f"text/{name}"], self[f"ends/{name}"])

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __reduce__(self) -> tuple[Any, ...]:
        return Columns, (self._folder,)


def cached(kind: str, key: str, build: Callable[[ColumnWriter], dict[str, Any]]) -> Columns:
    """The entry under this key. If there is none, `build` writes its columns and returns its notes.

    An entry appears whole or not at all, and jobs that want the same one wait for the first.
    """
    folder = cache_root() / kind / key
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                _build(folder, build)
    try:
        return Columns(folder)
    except (FileNotFoundError, TypeError, ValueError) as error:
        raise OctojaxError(f"The cache entry {folder} is damaged ({error}). Delete it to have it rebuilt.") from None


def _build(folder: Path, build: Callable[[ColumnWriter], dict[str, Any]]) -> None:
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    with ExitStack() as stack:
        writer = ColumnWriter(partial, stack)
        notes = build(writer)
        writer.finish()
    (partial / _MANIFEST).write_text(json.dumps({"columns": writer.columns, "notes": notes}))
    partial.rename(folder)
