"""The `meta` folder of a LeRobot dataset, v2.0, v2.1 or v3.0."""

import json
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from pydantic import BaseModel, PositiveFloat, PositiveInt, ValidationError

from octojax.data.recorded.base import naturally, present
from octojax.data.recorded.detect import LEROBOT_INFO
from octojax.errors import OctojaxError

VERSIONS = ("v2.0", "v2.1", "v3.0")
_SLOT = re.compile(r"\{(\w+)(?::(0?\d?d))?\}")


class Feature(BaseModel):
    dtype: str
    shape: tuple[int, ...] = ()
    names: Any = None
    info: dict[str, Any] | None = None
    video_info: dict[str, Any] | None = None

    @property
    def is_depth(self) -> bool:
        return any(key.endswith("is_depth_map") and on for key, on in (self.info or self.video_info or {}).items())

    @property
    def columns(self) -> tuple[str, ...]:
        """Their names, which come as a list, as lists in a list or a mapping, or as a mapping to positions."""
        names = self.names or []
        if isinstance(names, dict):
            positions = all(isinstance(value, int) for value in names.values())
            names = sorted(names, key=names.__getitem__) if positions else list(names.values())
        flat = [str(name) for part in names for name in (part if isinstance(part, list) else [part])]
        return tuple(flat) if self.shape == (len(flat),) else ()


class Info(BaseModel):
    codebase_version: str
    fps: PositiveFloat
    features: dict[str, Feature]
    data_path: str
    video_path: str | None = None
    chunks_size: PositiveInt = 1000
    total_episodes: int | None = None
    total_frames: int | None = None
    splits: dict[str, Any] = {}


@contextmanager
def _reading(path: Path) -> Iterator[Path]:
    try:
        yield present(path)
    except ValidationError as error:
        first = error.errors()[0]
        raise OctojaxError(f"Cannot read {path}: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise OctojaxError(f"Cannot read {path}: {problem}. Download or copy it again.") from None


def read_info(root: Path) -> Info:
    with _reading(root / LEROBOT_INFO) as path:
        values = json.loads(path.read_bytes())
        if (version := values.get("codebase_version")) not in VERSIONS:
            raise OctojaxError(f"{root} is LeRobot {version}. The versions that can be read: {', '.join(VERSIONS)}.")
        return Info.model_validate(values)


def _rows(path: Path) -> list[dict[str, Any]]:
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
    with pq.ParquetFile(path) as table:
        wanted = [name for name in table.schema_arrow.names if not name.startswith(("stats/", "meta/", "tasks"))]
        return list(table.read(wanted, use_threads=False).to_pylist())


def read_tasks(root: Path, info: Info) -> dict[int, str]:
    with _reading(root / "meta" / ("tasks.parquet" if info.codebase_version == "v3.0" else "tasks.jsonl")) as path:
        return {int(row["task_index"]): row.get("task", row.get("__index_level_0__")) or "" for row in _rows(path)}


def read_episodes(root: Path, info: Info) -> dict[int, dict[str, Any]]:
    """Each episode's row, by its number."""
    files = [root / "meta/episodes.jsonl"]
    if info.codebase_version == "v3.0":
        files = sorted(root.glob("meta/episodes/*/[!.]*.parquet"), key=naturally) or [root / "meta/episodes"]
    episodes = {}
    for file in files:
        with _reading(file):
            for row in _rows(file):
                if (number := int(row["episode_index"])) in episodes:
                    raise OctojaxError(f"{file} lists episode {number} a second time. Remove one of the two.")
                episodes[number] = row | {"length": int(row["length"])}
    return dict(sorted(episodes.items()))


def file_name(root: Path, info: Info, row: dict[str, Any], camera: str | None = None) -> str:
    """Of an episode's table, or of its video from a camera."""
    template, prefix = (info.video_path or "", f"videos/{camera}") if camera else (info.data_path, "data")
    chunk, file = row.get(f"{prefix}/chunk_index", 0), row.get(f"{prefix}/file_index", 0)
    if info.codebase_version != "v3.0":
        chunk = row["episode_index"] // info.chunks_size
    values = {"episode_index": row["episode_index"], "video_key": camera}
    values |= {"episode_chunk": chunk, "chunk_index": chunk, "episode_file": file, "file_index": file}

    def fill(template: str) -> str:
        try:
            name = posixpath.normpath(_SLOT.sub(lambda slot: format(values[slot[1]], slot[2] or ""), template))
        except KeyError, TypeError, ValueError:
            raise OctojaxError(f"{root / LEROBOT_INFO} has a path that cannot be filled in: {template}") from None
        if name.split("/")[0] in ("", ".", ".."):
            raise OctojaxError(f"{root / LEROBOT_INFO} names a file outside its own folder: {name}")
        return name

    # Some writers number chunks by the episode in the template, and by the chunk on disk.
    name = fill(template)
    return name if (root / name).exists() else fill(template.replace("chunk-{episode_index", "chunk-{episode_chunk"))
