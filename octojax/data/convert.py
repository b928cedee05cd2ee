"""Rewrites an RLDS dataset with small JPEG frames and its colours repaired. All else is copied as it is."""

import json
import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from octojax.codecs import images
from octojax.data import parallel
from octojax.data.formats import dataset_folder, is_version
from octojax.data.pool import Opened
from octojax.data.repairs import Conversion, as_stored
from octojax.data.rlds import shards, tfrecord
from octojax.data.rlds.features import Stored
from octojax.data.rlds.metadata import CONVERSION_FILE, FEATURES, INFO, Files, Shard, survey
from octojax.data.rlds.writer import ROBOT_FILE, dataset_info, shard_paths, spec_file
from octojax.data.robots import declared_robot, known_name, own_robot
from octojax.data.storage import Folder, write_whole, writing
from octojax.errors import OctojaxError


def convert(source: Opened, out: Path, size: int = 256, quality: int = 95) -> Path:
    """Writes `out/NAME/VERSION` with no side of a frame over `size`, and returns it. Run again, it resumes.

    The dataset gets its `dataset_info.json` last, so it can't be opened before it is whole.
    """
    dataset, files = source.dataset, survey(source.dataset.folder)
    version = files.folder.name if is_version(files.folder.name) else "1.0.0"
    target = out.expanduser().absolute() / dataset_folder(files.folder).name / version

    spec = declared_robot(dataset, source.member.config.robot, source.member.registered)
    cameras = as_stored(spec, dataset, source.repaired).cameras.values() if spec else []
    faulty = tuple(sorted(camera.field for camera in cameras if camera.published))
    swapped = tuple(sorted(camera.field for camera in cameras if camera.published and camera.colour == "bgr"))
    record = Conversion(
        source=dataset.fingerprint,
        size=size,
        quality=quality,
        repaired=faulty,
        swapped=swapped,
        skipped=dataset.skipped,
    )

    own = target / CONVERSION_FILE
    if own.exists() and (earlier := Conversion.read(Folder(target))) != record:
        raise OctojaxError(f"{target} holds another conversion ({earlier}). Choose another folder.")
    if not own.exists() and any(not path.name.startswith(".") for path in target.glob("*")):
        raise OctojaxError(f"{target} is not empty. Choose another folder.")
    with writing(target):
        for abandoned in target.glob(".*.partial"):
            abandoned.unlink()
        write_whole(own, record.model_dump_json(indent=1).encode())
        # The copy finds a built-in spec by its name. Any other goes with it.
        if spec and not (target / ROBOT_FILE).exists():
            named = source.member.config.robot
            if not named and (beside := own_robot(dataset)):
                write_whole(target / ROBOT_FILE, beside[0])
            elif named or not known_name(dataset):
                write_whole(target / ROBOT_FILE, spec_file(spec))
        _write(source, files, target, record)
    return target


def _write(source: Opened, files: Files, target: Path, record: Conversion) -> None:
    metadata, work, first = files.metadata, [], 0
    splits: dict[str, list[int]] = {}
    for shard, stat in zip(metadata.shards, files.stats, strict=True):
        kept = source.dataset.episode_keys[first : first + shard.episodes] != 0  # a skipped episode's key is 0
        first += shard.episodes
        if kept.any():
            splits.setdefault(shard.split, []).append(int(kept.sum()))
            work.append((shard, stat.size, kept.tolist()))

    pictures = {name: field for name, field in metadata.fields.items() if field.kind == "image"}
    job = partial(_shard, files.folder, metadata.format, pictures, record)
    paths = [path for split, lengths in splits.items() for path in shard_paths(target, metadata.name, split, lengths)]
    missing = [(*arguments, path) for arguments, path in zip(work, paths, strict=True) if not path.exists()]
    parallel.each(job, missing, f"Converting {metadata.name}", files.size > parallel.WORTH_WORKERS // 16)

    features = json.loads(files.documents[FEATURES])
    _declare(features, record.size)
    write_whole(target / FEATURES, json.dumps(features, indent=1).encode())
    write_whole(target / INFO, dataset_info(target, metadata.name, splits, files.documents[INFO]))


def _declare(node: Any, size: int) -> None:
    """Edits each image of a parsed `features.json` to say what `_frame` makes of it."""
    for child in node.values() if isinstance(node, dict) else ():
        _declare(child, size)
    if isinstance(node, dict) and str(node.get("pythonClassName")).endswith(".Image"):
        *sides, channels = map(int, (image := node["image"])["shape"]["dimensions"])
        if channels in (1, 3):
            image["shape"]["dimensions"] = [str(n) for n in (*(min(side, size) for side in sides), channels)]
            image["encodingFormat"] = "jpeg" if channels == 3 else "png"


def _frame(encoded: bytes, colour: bool, record: Conversion, swap: bool) -> bytes:
    if not colour:
        return images.shrink_losslessly(encoded, record.size)
    height, width, _ = (pixels := images.decode(encoded)).shape
    if not swap and max(height, width) <= record.size and images.is_jpeg(encoded):
        return encoded
    out = np.empty((min(height, record.size), min(width, record.size), 3), np.uint8)
    images.prepare(pixels, out, np.array([0, 0, 1, 1]), swap)
    return images.encode(out, record.quality)


def _shard(
    folder: Folder,
    file_format: str,
    pictures: dict[str, Stored],
    record: Conversion,
    shard: Shard,
    size: int,
    kept: list[bool],
    path: Path,
) -> None:
    from tensorflow_datasets.proto import tf_example_pb2

    # A worker of a killed job may still be writing this shard, so each process has a file of its own.
    with (partial := path.with_name(f".{path.name}.{os.getpid()}.partial")).open("wb") as file:
        for number, stored in enumerate(shards.episodes(folder, shard, size, file_format)):
            if not kept[number]:
                continue
            try:
                if stored.problem:
                    raise ValueError(stored.problem)
                example = tf_example_pb2.Example.FromString(stored.data)
                for name, field in pictures.items():
                    frames = example.features.feature[field.values_key].bytes_list.value
                    frames[:] = [
                        _frame(frame, field.shape[-1] == 3, record, name in record.swapped) for frame in frames
                    ]
            except ValueError as error:
                raise OctojaxError(f"Cannot convert episode {number} of {folder.path(shard.file)}: {error}.") from None
            tfrecord.write_record(file, example.SerializeToString(deterministic=True))
    partial.replace(path)
