"""Mixture files: datasets and their weights in YAML, which can be named wherever a dataset can."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import Field, PositiveFloat

from octojax.data.config import Filter
from octojax.data.storage import durable
from octojax.errors import OctojaxError
from octojax.robot import builtin_robots
from octojax.schema import Document, Record, parse_yaml

SUFFIXES = ".yaml", ".yml"


class Listed(Record):
    """One dataset. The keys mean what they do in a `SourceConfig`."""

    name: str | None = None
    path: Annotated[str, Field(min_length=1)]
    weight: PositiveFloat
    robot: str | None = None
    cameras: dict[str, str] | None = None
    filter: Filter | None = None
    validation_share: Annotated[float, Field(ge=0, lt=1)] | None = None

    def local_paths(self) -> dict[str, Path]:
        paths = {
            "path": None if "://" in self.path else self.path,
            "robot": None if self.robot in builtin_robots() else self.robot,
        }
        return {key: Path(path).expanduser() for key, path in paths.items() if path}


class _File(Record):
    format_version: Literal[1] = 1
    sources: Annotated[list[Listed], Field(min_length=1)]


def read(path: str) -> tuple[list[Listed], Document]:
    """The datasets, with paths that hold from any folder, and the file for messages."""
    if "://" in path:
        raise OctojaxError(f"A mixture file is read from disk only: copy {path} there first. It may list URLs.")
    file = Document.read(Path(path).expanduser())
    if not (isinstance(values := parse_yaml(*file), dict) and "sources" in values):
        raise OctojaxError(
            f"{path} is not a mixture file, which has a list `sources` with a path and a weight in each."
        )
    folder = Path(file.origin).resolve().parent
    return [
        one.model_copy(update={key: os.path.normpath(folder / local) for key, local in one.local_paths().items()})
        for one in _File.parse(values, file).sources
    ], file


def write(path: Path, sources: Sequence[Listed]) -> None:
    """Local paths become relative to the file, so that it can move with its data."""
    folder, entries = path.resolve().parent, list[dict[str, Any]]()
    for one in sources:
        moved = {key: os.path.relpath(local, folder) for key, local in one.local_paths().items()}
        entries.append(one.model_copy(update=moved).model_dump(mode="json", exclude_defaults=True))
    with durable(path) as file:
        contents = {"format_version": 1, "sources": entries}
        yaml.safe_dump(contents, file, encoding="utf-8", allow_unicode=True, sort_keys=False)
