"""The examples in a JSON Lines or Parquet file, by the column names that such files commonly have."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from octojax.data.recorded.base import naturally
from octojax.errors import OctojaxError

SUFFIXES = ".jsonl", ".ndjson", ".parquet"
IMAGE, QUESTION, ANSWER = "image", "question", "answer"
NAMES = {
    IMAGE: (IMAGE, "image_path", "file_name"),
    QUESTION: (QUESTION, "prompt"),
    ANSWER: (ANSWER, "caption", "captions", "response", "text"),
}
KNOWN = {name for names in NAMES.values() for name in names}
_ROWS_AT_ONCE = 64


class Example(NamedTuple):
    image: str | bytes
    """A path within the dataset's folder, or an embedded file. Empty if there is none."""
    question: str
    answer: str


def text_files(path: Path) -> list[Path]:
    """The file that `path` is, or those just in it."""
    files = path.glob("[!.]*") if path.is_dir() else [path]
    return sorted((file for file in files if file.suffix.lower() in SUFFIXES and file.is_file()), key=naturally)


def read_rows(file: Path) -> Iterator[tuple[int, Any]]:
    """Each row with its number, counted from 1. A line of JSON comes as its text."""
    try:
        if file.suffix.lower() == ".parquet":
            import pyarrow.parquet as pq

            with pq.ParquetFile(file) as table:
                yield from enumerate((row for rows in table.iter_batches(_ROWS_AT_ONCE) for row in rows.to_pylist()), 1)
            return
        with file.open("rb") as start, file.open(encoding=json.detect_encoding(start.read(4))) as lines:
            yield from ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    except UnicodeError:
        raise OctojaxError(f"{file} is not in UTF-8 or UTF-16. Save it as UTF-8.") from None
    except (OSError, ValueError) as error:
        raise OctojaxError(f"Cannot read {file}: {error}") from None


class _Object(dict[str, Any]):
    """A JSON object that remembers repeated keys, which matter only in a row's own."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def _distinct(pairs: Any) -> dict[str, Any]:
    columns = {}
    for key, value in pairs:
        if (name := key.strip().lower()) in columns:
            raise ValueError(f"'{name}' appears twice")
        columns[name] = value
    return columns


def columns_of(row: Any) -> dict[str, Any]:
    """By name in lower case. Numbers in JSON stay as they are written."""
    if not isinstance(row, str):
        return _distinct(row.items())
    try:
        columns = json.loads(row, object_pairs_hook=_Object, parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not one whole JSON object ({error.msg.lower()})") from None
    if not isinstance(columns, _Object):
        raise ValueError("it is not a JSON object")
    return _distinct(columns.pairs)


def _present(value: Any) -> bool:
    """NaN is how pandas writes a cell that is empty."""
    return value not in (None, "", []) and value == value


def _pick(columns: Mapping[str, Any], role: str) -> Any:
    given = [name for name in NAMES[role] if _present(columns.get(name))]
    if len(given) > 1 and role != IMAGE:
        raise ValueError(f"it has both '{given[0]}' and '{given[1]}', and either could be the {role}")
    return columns[given[0]] if given else ""


def _text(value: Any, role: str) -> str:
    if not isinstance(value, str | int | float):
        raise ValueError(f"its {role} is a {'dict' if isinstance(value, dict) else type(value).__name__}, and not text")
    return str(value).strip()


def inside(root: Path, name: str) -> Path:
    """The image file that a row names. Links are followed before it is held to the folder."""
    if not (path := (root / name).resolve()).is_relative_to(root):
        # In the Hub's cache, each file of a repository's snapshot is a link to one of its blobs.
        blobs = [folder.with_name("blobs") for folder in root.parents if folder.match("datasets--*/snapshots")]
        target, path = path, Path(os.path.normpath(root / name))
        if not (target.parent in blobs and path.is_relative_to(root)):
            raise ValueError(f"its image '{name}' lies outside {root}")
    if not path.is_file():
        raise ValueError(f"there is no image '{name}' in {root}")
    return path


def examples_in(columns: Mapping[str, Any], root: Path) -> list[Example]:
    """One for each answer that the row lists. Raises ValueError if it is not a sound row."""
    image, answers = _pick(columns, IMAGE), _pick(columns, ANSWER)
    if isinstance(image, dict) and image.keys() & {"bytes", "path"}:  # as Hugging Face stores one
        image = image.get("bytes") or image.get("path") or ""
    if not isinstance(image, bytes) and (image := _text(image, IMAGE)):
        image = inside(root, PureWindowsPath(image).as_posix()).relative_to(root).as_posix()
    texts = [_text(one, ANSWER) for one in (answers if isinstance(answers, list) else [answers]) if _present(one)]
    if not columns.keys() & set(NAMES[ANSWER]):
        raise ValueError(f"it has none of {', '.join(NAMES[ANSWER])}, only: {', '.join(columns) or 'nothing'}")
    return [Example(image, _text(_pick(columns, QUESTION), QUESTION), text) for text in texts if text]
