"""The one pass over a dataset that verifies it, copies out its small fields and notes where each frame lies.

Each shard is indexed by itself and cached, so that a killed job loses only the shards that it had in hand. The hosts
of a job divide the shards among them. The parts are then joined and deleted. Columns: `lengths` (in a part) or
`starts`; `keys`; `values/FIELD`; and for a text field, whose values are ids, `text/FIELD` and `ends/FIELD`.
"""

import hashlib
import shutil
from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np

from octojax import team
from octojax.console import say
from octojax.data import parallel
from octojax.data.cache import Columns, ColumnWriter, cache_root, cached, digest
from octojax.data.rlds import example, shards
from octojax.data.rlds.features import Stored
from octojax.data.rlds.metadata import VERSION, Files, Shard
from octojax.data.rlds.tfrecord import Record
from octojax.data.sharing import spread
from octojax.data.storage import Folder, Stat
from octojax.errors import OctojaxError

_REMEMBERED_TEXTS = 1 << 16
_COPY_ROWS = 1 << 16

Rows = dict[str, np.ndarray | list[bytes]]


def open_index(files: Files, skip_corrupt: bool) -> Columns:
    """Indexes the dataset, unless its files are unchanged since the last time."""
    place = digest(VERSION, files.folder.real.url, files.metadata.model_dump())
    key, kind, hosts = digest(place, files.stats), f"parts/{place}", team.current
    whole = partial(cached, "index", key, partial(_build, files, kind, skip_corrupt))
    # Hosts that each have a copy of the data under another path or date can't know that the copies agree.
    keys, indexed = zip(*hosts.each(lambda: (key, (cache_root() / "index" / key).exists())), strict=True)
    if hosts.size > 1 and len(set(keys)) == 1 and not all(indexed):
        if not any(indexed):
            hosts.each(lambda: _parts(files, kind, skip_corrupt, slice(hosts.rank, None, hosts.size)))
            spread(kind, list(map(_part_key, files.metadata.shards, files.stats, strict=True)), wanted=hosts.leads)
            hosts.lead(lambda: whole().notes)
            shutil.rmtree(cache_root() / kind, ignore_errors=True)
        spread("index", [key], wanted=True)
    index = whole()
    if index.notes["skipped"] and not skip_corrupt:
        raise shards.damaged(*index.notes["first_problem"])
    return index


def _readable(files: Files) -> dict[str, Stored]:
    return {name: field for name, field in files.metadata.fields.items() if field.kind != "unsupported"}


def _part_key(shard: Shard, stat: Stat) -> str:
    return digest(shard.file, stat)


def _parts(files: Files, kind: str, skip_corrupt: bool, some: slice = slice(None)) -> None:
    """Indexes those of `some` shards that are not yet."""
    metadata, pairs = files.metadata, list(zip(files.metadata.shards, files.stats, strict=True))[some]
    pairs = [pair for pair in pairs if not (cache_root() / kind / _part_key(*pair)).exists()]
    if large := (size := sum(stat.size for _, stat in pairs)) > parallel.WORTH_WORKERS:
        say(f"Indexing {metadata.name}: {size / 1e9:,.1f} GB in {len(pairs):,} shards, read once.")
    job = partial(_part, kind, files.folder, metadata.format, _readable(files), skip_corrupt)
    parallel.each(job, pairs, f"Indexing {metadata.name}", large)


def _build(files: Files, kind: str, skip_corrupt: bool, out: ColumnWriter) -> dict[str, Any]:
    metadata, fields = files.metadata, _readable(files)
    _parts(files, kind, skip_corrupt)

    # Runs are stored with this fingerprint, so it depends on the records alone and not on how they are indexed.
    contents = hashlib.sha256(digest([(shard.split, shard.episodes) for shard in metadata.shards]).encode())
    steps, skipped, first_problem = 0, 0, None
    out.append("starts", np.zeros(1, np.int64))
    for key in map(_part_key, metadata.shards, files.stats, strict=True):
        part = Columns(cache_root() / kind / key)
        out.append("starts", steps + np.cumsum(part["lengths"]))
        steps += int(part["lengths"].sum())
        contents.update(part["keys"].tobytes())
        skipped, first_problem = skipped + part.notes["skipped"], first_problem or part.notes["first_problem"]
        _join(part, fields, out)
    shutil.rmtree(cache_root() / kind, ignore_errors=True)
    if not steps:
        raise OctojaxError(f"{files.folder} has no steps.")
    return {"fingerprint": contents.hexdigest()[:24], "skipped": skipped, "first_problem": first_problem}


def _join(part: Columns, fields: dict[str, Stored], out: ColumnWriter) -> None:
    shifts: dict[str, int] = {}
    for name in (name for name, field in fields.items() if field.kind == "text"):
        shifts |= {f"values/{name}": out.rows(f"ends/{name}"), f"ends/{name}": out.rows(f"text/{name}")}
    for name in (name for name in part if name != "lengths"):
        for start in range(0, len(part[name]) + 1, _COPY_ROWS):
            rows = part[name][start : start + _COPY_ROWS]
            out.append(name, rows + shifts[name] if name in shifts else rows)


def _part(
    kind: str, folder: Folder, file_format: str, fields: dict[str, Stored], skip_corrupt: bool, shard: Shard, stat: Stat
) -> None:
    def scan(out: ColumnWriter) -> dict[str, Any]:
        path, writer, problems = folder.path(shard.file), _PartWriter(fields, out), []
        for number, record in enumerate(shards.episodes(folder, shard, stat.size, file_format)):
            try:
                writer.add(record)
            except ValueError as error:
                problems.append((path, number, str(error)))
                if not skip_corrupt:
                    raise shards.damaged(*problems[0]) from None
                writer.add_blank()
        return {"skipped": len(problems), "first_problem": problems[0] if problems else None}

    cached(kind, _part_key(shard, stat), scan)


class _PartWriter:
    def __init__(self, fields: dict[str, Stored], out: ColumnWriter) -> None:
        self._fields, self._out = fields, out
        self._ids: dict[str, dict[bytes, int]] = defaultdict(dict)
        self._write([], [], {name: field.blank(0) for name, field in fields.items()})
        for name in self._ids:
            out.append(f"text/{name}", np.empty(0, np.uint8))
            out.append(f"ends/{name}", np.empty(0, np.int64))

    def add(self, record: Record) -> None:
        """Raises ValueError, having written nothing, if the record is corrupt."""
        if record.problem:
            raise ValueError(record.problem)
        found, rows, lengths = example.features(record.data), {}, {}
        for name, field in self._fields.items():
            try:
                rows[name] = column = field.column(record.data, found, record.offset)
                if field.per_step:
                    lengths[len(column)] = name
                elif len(column) != 1:
                    raise ValueError(f"there are {len(column)} values, and not one")
            except ValueError as error:
                raise ValueError(f"in '{name}', {error}") from None
        if len(lengths) != 1:
            raise ValueError("its fields differ in length: " + ", ".join(f"'{f}' has {n}" for n, f in lengths.items()))
        self._write(list(lengths), [len(record.data) << 32 | record.checksum], rows)

    def add_blank(self) -> None:
        self._write([0], [0], {name: field.blank(0 if field.per_step else 1) for name, field in self._fields.items()})

    def _write(self, lengths: list[int], keys: list[int], rows: Rows) -> None:
        self._out.append("lengths", np.array(lengths, np.int64))
        self._out.append("keys", np.array(keys, np.uint64))
        for name, column in rows.items():
            self._out.append(f"values/{name}", self._intern(name, column) if isinstance(column, list) else column)

    def _intern(self, name: str, texts: list[bytes]) -> np.ndarray:
        if len(ids := self._ids[name]) > _REMEMBERED_TEXTS:
            ids.clear()
        for text in dict.fromkeys(texts):
            if text not in ids:
                ids[text] = self._out.rows(f"ends/{name}")
                self._out.append_string(name, text)
        return np.array([ids[text] for text in texts], np.int32)
