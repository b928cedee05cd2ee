"""The one pass over a dataset that verifies it, copies out its small fields and notes where each image lies."""

import hashlib
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np

from octojax.console import track
from octojax.data.cache import ColumnWriter
from octojax.data.dataset import Field
from octojax.data.rlds import example, tfrecord
from octojax.data.rlds.metadata import INFO, read_metadata
from octojax.errors import OctojaxError

VERSION = 1


def build_index(folder: Path, out: ColumnWriter) -> dict[str, Any]:
    """Writes the columns `starts`, `keys` and `steps/FIELD`, and returns what else the reader needs.

    An image's row is its offset in its shard, its length and its CRC-32C. A text's row is an id into `strings`.
    """
    metadata = read_metadata(folder)
    if missing := [shard.file for shard in metadata.shards if not (folder / shard.file).is_file()]:
        raise OctojaxError(
            f"{folder} is missing {len(missing)} of the {len(metadata.shards)} shards that {INFO} lists, "
            f"starting with {missing[0]}. Finish the download or the copy."
        )
    fields = {name: field for name, field in metadata.fields.items() if field.kind != "unsupported"}
    strings: dict[str, dict[bytes, int]] = defaultdict(dict)
    contents, total = hashlib.sha256(metadata.model_dump_json().encode()), 0
    out.append("starts", np.zeros(1, np.int64))

    for shard in track(metadata.shards, f"Indexing {metadata.name}"):
        path, episodes = folder / shard.file, 0
        for record in tfrecord.read_records(path):
            try:
                columns = _parse(record, fields, strings)
            except ValueError as error:
                raise OctojaxError(f"Cannot read episode {episodes} of {path}: {error}.") from None
            for name, column in columns.items():
                out.append(f"steps/{name}", column)
            total += len(next(iter(columns.values())))
            key = np.array([len(record.data) << 32 | record.checksum], np.uint64)
            out.append("starts", np.array([total], np.int64))
            out.append("keys", key)
            contents.update(key.tobytes())
            episodes += 1
        if episodes != shard.episodes:
            problem = f"it is truncated or mislabelled, with {episodes} episodes where {INFO} lists {shard.episodes}"
            raise tfrecord.damaged(path, min(episodes, shard.episodes), problem)
    if not total:
        raise OctojaxError(f"{folder} has no steps.")
    return {
        "metadata": metadata.model_dump(),
        "strings": {name: [text.decode(errors="replace") for text in table] for name, table in strings.items()},
        "fingerprint": contents.hexdigest()[:24],
    }


def _parse(
    record: tfrecord.Record, fields: dict[str, Field], strings: dict[str, dict[bytes, int]]
) -> dict[str, np.ndarray]:
    found, columns = example.features(record.data), {}
    for name, field in fields.items():
        if (feature := found.get(f"steps/{name}")) is None:
            raise ValueError(f"it lacks '{name}', which features.json declares")
        try:
            columns[name] = _column(record, feature, field, strings[name])
        except ValueError as error:
            raise ValueError(f"in '{name}', {error}") from None
    if len(lengths := {len(column): name for name, column in columns.items()}) != 1:
        raise ValueError(
            "its fields differ in length: " + ", ".join(f"'{name}' has {n}" for n, name in lengths.items())
        )
    return columns


def _column(record: tfrecord.Record, feature: example.Feature, field: Field, strings: dict[bytes, int]) -> np.ndarray:
    data = record.data
    if field.kind == "array":
        values = (example.floats if field.dtype.startswith(("float", "bfloat")) else example.integers)(data, feature)
        shape = [size or 0 for size in field.shape]
        if len(values) % math.prod(shape):
            raise ValueError(f"{len(values)} values do not fill steps of shape {field.shape}")
        return (values if values.dtype.kind == "f" else values.astype(field.dtype)).reshape(-1, *shape)
    spans = example.byte_spans(data, feature)
    if field.kind == "text":
        return np.array([strings.setdefault(data[start:end], len(strings)) for start, end in spans], np.int32)
    rows = [(record.offset + start, end - start, google_crc32c.value(data[start:end])) for start, end in spans]
    return np.array(rows, np.int64).reshape(-1, 3)
