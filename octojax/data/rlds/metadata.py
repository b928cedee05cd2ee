"""A dataset's features and shards, as TFDS reads them from `features.json` and `dataset_info.json`."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from octojax.data.dataset import Field
from octojax.errors import OctojaxError
from octojax.schema import Record

INFO, FEATURES = "dataset_info.json", "features.json"
MAX_VALUES = 256
"""Tensors with more values than this in a step, such as sentence embeddings, are left out of the index."""


class Shard(Record):
    file: str
    split: str
    episodes: int


class Metadata(Record):
    name: str
    fields: dict[str, Field]
    shards: tuple[Shard, ...]


def import_tfds() -> Any:
    """TFDS takes seconds to import, so only indexing and writing pay for it."""
    os.environ.setdefault("NO_GCE_CHECK", "true")  # or its storage client asks for a cloud metadata server
    import tensorflow_datasets

    return tensorflow_datasets


def read_metadata(folder: Path) -> Metadata:
    tfds = import_tfds()
    try:
        info = tfds.core.dataset_info.read_from_json(folder / INFO)
        features = tfds.features.FeatureConnector.from_config(os.fspath(folder))
    except Exception as error:  # TFDS passes on whatever its JSON and protobuf parsers raise
        raise OctojaxError(f"Cannot read {INFO} and {FEATURES} in {folder}: {error}") from None
    if info.file_format not in ("", "tfrecord"):
        raise OctojaxError(f"{folder} holds {info.file_format} shards, and only TFRecord can be read.")
    if not isinstance(features, tfds.features.FeaturesDict) or "steps" not in features:
        raise OctojaxError(f"{folder} is not an RLDS dataset: its features have no 'steps'.")

    shards = []
    for split in info.splits:
        template = tfds.core.ShardedFileTemplate(
            data_dir=folder,
            template=split.filepath_template or tfds.core.naming.DEFAULT_FILENAME_TEMPLATE,
            dataset_name=info.name,
            split=split.name,
            filetype_suffix="tfrecord",
        )
        for path, episodes in zip(
            template.sharded_filepaths(len(split.shard_lengths)), split.shard_lengths, strict=True
        ):
            if Path(path).parent != folder:
                raise OctojaxError(f"{folder / INFO} names a shard outside its own folder: {path}")
            shards.append(Shard(file=path.name, split=split.name, episodes=episodes))
    return Metadata(
        name=info.name, fields=dict(sorted(_fields(tfds, features["steps"].feature, ""))), shards=tuple(shards)
    )


def _fields(tfds: Any, feature: Any, path: str) -> Iterator[tuple[str, Field]]:
    if isinstance(feature, tfds.features.FeaturesDict):
        for name, child in feature.items():
            yield from _fields(tfds, child, f"{path}/{name}" if path else name)
    elif isinstance(feature, tfds.features.Image):
        yield path, Field(kind="image", shape=feature.shape, dtype=np.dtype(feature.np_dtype).name)
    elif not isinstance(feature, tfds.features.Tensor):
        yield path, Field(kind="unsupported")
    elif np.dtype(feature.np_dtype).kind in "OSU":
        yield path, Field(kind="unsupported" if feature.shape else "text", shape=feature.shape)
    else:
        plain = feature.to_json_content().encoding == "none" and None not in feature.shape
        indexed = plain and 0 < math.prod(feature.shape) <= MAX_VALUES
        dtype = np.dtype(feature.np_dtype).name
        yield path, Field(kind="array" if indexed else "unsupported", shape=feature.shape, dtype=dtype)
