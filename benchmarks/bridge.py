"""The loader's workload: a small Bridge sample enlarged to the size of real frames and episodes."""

import io
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from octojax.codecs import images
from octojax.data.formats import open_dataset
from octojax.data.rlds import tfrecord
from octojax.data.rlds.writer import write_rlds

SIDE, GRAIN, REPEATS = 256, 2.5, 4
INSTRUCTION = "put the carrot on plate {}"
_STEPS, _PATCHES = 10, 19


class NoSampleError(Exception):
    pass


def real_file(name: str) -> Path:
    if not (data := os.environ.get("OCTOJAX_TEST_DATA")):
        raise NoSampleError(f"OCTOJAX_TEST_DATA does not name a folder that has {name}")
    return Path(data, name).absolute()


@contextmanager
def workload() -> Iterator[str]:
    """A temporary data root with 1.2 GB of it."""
    with tempfile.TemporaryDirectory() as folder:
        enlarge(real_file("rlds/bridge_dataset"), Path(folder), shards=16)
        yield folder


def made_up(folder: Path, episodes: int) -> Path:
    """A stand-in for the sample, whose frames take as many bytes once they are enlarged."""
    rng = np.random.default_rng(0)

    def frames() -> np.ndarray:
        patches = rng.integers(256, size=(_STEPS, _PATCHES, _PATCHES, 3), dtype=np.uint8)
        return np.stack([cv2.resize(x, (64, 64), interpolation=cv2.INTER_CUBIC) for x in patches])

    def episode(number: int) -> dict[str, np.ndarray]:
        return {f"observation/image_{camera}": frames() for camera in range(2)} | {
            "observation/state": rng.random((_STEPS, 7)),
            "action": rng.random((_STEPS, 7)).round(),
            "language_instruction": np.full(_STEPS, INSTRUCTION.format(number)),
        }

    return write_rlds(folder, "bridge_dataset", map(episode, range(episodes)))


def enlarge(sample: Path, out: Path, shards: int) -> None:
    """Writes `shards` copies of the train split under `out`, with large grainy frames and each episode repeated."""
    from tensorflow_datasets.proto import tf_example_pb2

    source, rng, records = Path(open_dataset(sample).folder.url), np.random.default_rng(0), []

    def large(frame: bytes) -> bytes:
        pixels = cv2.resize(images.decode(frame), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
        noisy = np.clip(pixels + rng.normal(0, GRAIN, pixels.shape), 0, 255).astype(np.uint8)
        return cv2.imencode(".jpg", noisy[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()

    shard = next(source.glob("*-train.tfrecord-*")).read_bytes()
    for record in tfrecord.read_records(io.BytesIO(shard), len(shard)):
        example = tf_example_pb2.Example.FromString(record.data)
        for name, feature in example.features.feature.items():
            if name.startswith("steps/"):
                values = getattr(feature, feature.WhichOneof("kind")).value
                values[:] = REPEATS * list(map(large, values) if "/image_" in name else values)
        records.append(example.SerializeToString())

    (folder := out / "bridge_dataset" / source.name).mkdir(parents=True)
    with (first := folder / "shard").open("wb") as file:
        for data in records:
            tfrecord.write_record(file, data)
    for number in range(shards):
        shutil.copy(first, folder / f"bridge_dataset-train.tfrecord-{number:05}-of-{shards:05}")
    first.unlink()

    info = json.loads((source / "dataset_info.json").read_bytes())
    train = next(split for split in info["splits"] if split["name"] == "train")
    info["splits"] = [train | {"shardLengths": [len(records)] * shards}]
    (folder / "dataset_info.json").write_text(json.dumps(info))
    (folder / "features.json").write_text((source / "features.json").read_text().replace('"64"', f'"{SIDE}"'))
