"""Writes episodes as an RLDS dataset that TFDS reads."""

import itertools
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from octojax.codecs import images
from octojax.data.rlds import tfrecord
from octojax.data.rlds.metadata import INFO, import_tfds, parse_info
from octojax.errors import OctojaxError
from octojax.robot import RobotSpec

ROBOT_FILE = "robot.yaml"
_VERSION = "1.0.0"
_SHARD_BYTES = 128 << 20

Episode = Mapping[str, np.ndarray]
"""Arrays `[steps, ...]` by field path. `[steps, h, w, 3]` uint8 becomes JPEG and `[steps, h, w, 1]` uint16 PNG."""


def write_rlds(path: str | Path, name: str, episodes: Iterable[Episode], robot: RobotSpec | None = None) -> Path:
    """Writes the `train` split of a new dataset under `path`, and returns the folder with its shards.

    `is_first` and `is_last` are added. The dataset appears whole or not at all, and never replaces another.
    """
    folder = Path(path) / _VERSION
    if folder.exists():
        raise OctojaxError(f"{folder} already exists. Choose another folder.")
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise OctojaxError(f"TFDS takes dataset names of lower-case letters, digits and underscores, not '{name}'.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".writing") as scratch:
        (partial := Path(scratch, _VERSION)).mkdir()
        _write(partial, name, map(_with_boundaries, episodes))
        if robot:
            (partial / ROBOT_FILE).write_bytes(spec_file(robot))
        shutil.move(partial, folder)
    return folder


def spec_file(robot: RobotSpec) -> bytes:
    values = robot.model_dump(mode="json", exclude_defaults=True)
    return yaml.safe_dump(values, sort_keys=False, default_flow_style=None).encode()


def _with_boundaries(episode: Episode) -> Episode:
    arrays = {field: np.asarray(values) for field, values in episode.items()}
    lengths = {len(values) for values in arrays.values()}
    if len(lengths) != 1:
        raise OctojaxError(f"The fields of an episode must have one length, not {sorted(lengths)}.")
    steps = np.arange(lengths.pop())
    # A tf.train.Example holds no wider float than this.
    arrays = {field: x.astype(np.float32) if x.dtype.kind == "f" else x for field, x in arrays.items()}
    return {**arrays, "is_first": steps == 0, "is_last": steps == len(steps) - 1}


def _signature(episode: Episode) -> dict[str, tuple[tuple[int, ...], str]]:
    return {field: (x.shape[1:], "text" if x.dtype.kind == "U" else x.dtype.name) for field, x in episode.items()}


def _image_format(values: np.ndarray) -> str | None:
    return {(4, 3, "uint8"): "jpeg", (4, 1, "uint16"): "png"}.get((values.ndim, values.shape[-1], values.dtype.name))


def _write(folder: Path, name: str, episodes: Iterable[Episode]) -> None:
    tfds, episodes = import_tfds(), iter(episodes)
    if (first := next(episodes, None)) is None:
        raise OctojaxError("There are no episodes to write.")
    lengths, room = [], 0
    for number, episode in enumerate(itertools.chain([first], episodes)):
        if different := _signature(episode).items() ^ _signature(first).items():
            raise OctojaxError(f"Episode {number} differs from the first in its fields: {sorted(different)}.")
        if room <= 0:
            lengths.append(0)
            room = _SHARD_BYTES
        record = _serialize(episode)
        with (folder / str(len(lengths) - 1)).open("ab") as file:
            tfrecord.write_record(file, record)
        lengths[-1], room = lengths[-1] + 1, room - len(record)

    for number, path in enumerate(shard_paths(folder, name, "train", lengths)):
        (folder / str(number)).rename(path)
    tfds.features.FeaturesDict({"steps": tfds.features.Dataset(_features(tfds, first))}).save_config(os.fspath(folder))
    (folder / INFO).write_bytes(dataset_info(folder, name, {"train": lengths}))


def _template(folder: Path, name: str, split: str) -> Any:
    return import_tfds().core.ShardedFileTemplate(folder, dataset_name=name, split=split, filetype_suffix="tfrecord")


def shard_paths(folder: Path, name: str, split: str, lengths: Sequence[int]) -> list[Path]:
    return [Path(path) for path in _template(folder, name, split).sharded_filepaths(len(lengths))]


def dataset_info(folder: Path, name: str, splits: Mapping[str, Sequence[int]], original: bytes = b"{}") -> bytes:
    """The `dataset_info.json` of the TFRecord shards in a version folder, given the episodes in each.

    It keeps the citation, licence and description of the `original`.
    """
    tfds, info = import_tfds(), parse_info(original)
    info.name, info.version, info.file_format = name, folder.name, "tfrecord"
    for stale in ("splits", "alternative_file_formats"):
        info.ClearField(stale)
    for split, lengths in splits.items():
        size = sum(path.stat().st_size for path in shard_paths(folder, name, split, lengths))
        size -= tfrecord.FRAMING * sum(lengths)
        info.splits.append(tfds.core.SplitInfo(split, lengths, size, _template(folder, name, split)).to_proto())
    return tfds.core.dataset_info.get_dataset_info_json(info).encode()


def _features(tfds: Any, episode: Episode) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for field, values in episode.items():
        *parents, leaf = field.split("/")
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        if encoding := _image_format(values):
            branch[leaf] = tfds.features.Image(shape=values.shape[1:], dtype=values.dtype, encoding_format=encoding)
        elif values.dtype.kind == "U" and values.ndim == 1:
            branch[leaf] = tfds.features.Text()
        else:
            branch[leaf] = tfds.features.Tensor(shape=values.shape[1:], dtype=values.dtype)
    return tree


def _serialize(episode: Episode) -> bytes:
    from tensorflow_datasets.proto import tf_example_pb2

    example = tf_example_pb2.Example()
    for field, values in episode.items():
        feature = example.features.feature[f"steps/{field}"]
        if _image_format(values):
            feature.bytes_list.value.extend(map(images.encode, values))
        elif values.dtype.kind == "U":
            feature.bytes_list.value.extend(text.encode() for text in values.ravel().tolist())
        elif values.dtype.kind == "f":
            feature.float_list.value.extend(values.ravel().tolist())
        else:
            feature.int64_list.value.extend(values.astype(np.int64).ravel().tolist())
    return example.SerializeToString(deterministic=True)
