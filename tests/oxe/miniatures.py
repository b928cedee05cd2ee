"""A few short episodes under a dataset's real schema, written by TensorFlow Datasets."""

import zlib
from pathlib import PurePosixPath

import numpy as np
import tensorflow_datasets as tfds
from scipy.spatial.transform import Rotation

from octojax.data.oxe import DATASETS
from octojax.robot import load_robot
from tests.oxe.schemas import F, schema

LENGTHS = (6, 4, 3)
SUCCESSES = (True, False, True)
TINT = np.array([180, 90, 0], np.uint8)
"""Added to every colour frame, so that the first stored channel is the brightest."""


def leaves(features, prefix=""):
    """Every feature by its path, with `steps/` kept."""
    for key, child in features.items():
        child = child.feature if isinstance(child, F.Dataset) else child
        yield from leaves(child, f"{prefix}{key}/") if isinstance(child, F.FeaturesDict) else [(prefix + key, child)]


def _value(path, feature, episode, rng):
    shape, dtype = tuple(feature.shape), np.dtype(feature.np_dtype)
    sentence = f"move thing {episode} to the café" + "".join(f" way {n}" for n in "23" if path.endswith(n))
    if dtype.kind in "OSU":
        return sentence
    if path.endswith("/instruction"):
        return np.frombuffer(sentence.encode().ljust(shape[0], b"\0"), np.uint8).astype(dtype)
    if isinstance(feature, F.Image):
        ramp = np.linspace(1, rng.integers(20, 70), shape[0]).astype(dtype)[:, None, None]
        return np.broadcast_to(ramp + TINT if shape[-1] == 3 else ramp, shape).copy()
    if path == "success":
        return SUCCESSES[episode]
    if dtype.kind == "f":
        return rng.uniform(0.1 if "depth" in path else -0.5, 0.5, shape).astype(dtype)
    return rng.integers(*((0, 2) if dtype.kind == "b" else (1, 200)), shape).astype(dtype)


def _commands(name, part, length, statistics, rng):
    """`[length, columns]` such as the robot gives, or None where any small number will do."""
    if part.relative_gripper:
        return rng.choice([-1, -0.6, -0.05, 0, 0, 0, 0.05, 0.6, 1], (length, 1))
    if part.kind == "gripper":
        openings = rng.choice([0, 1] if part.binary else [0, 0, 0.02, 0.5, 0.98, 1, 1], (length, 1))
        return part.closed + openings * (part.open - part.closed)
    if statistics is None or name not in ("position", "rotation"):
        return None
    pose = rng.uniform(statistics["q01"], statistics["q99"], (length, 7))
    pose[0], pose[1] = statistics["min"], statistics["max"]
    values = pose[:, :3] if name == "position" else pose[:, 3:6]
    if len(part.columns) == 4:
        return Rotation.from_euler("xyz", values).as_quat()
    return values[:, part.places] if part.axes else values


def _columns(features, spec, statistics, episode, rng):
    """An episode's values by path: `[length, ...]` under `steps/`."""
    length, columns = LENGTHS[episode], {}
    for path, feature in leaves(features):
        if path.startswith("steps/"):
            columns[path] = np.array([_value(path, feature, episode, rng) for _ in range(length)])
        else:
            columns[path] = _value(path, feature, episode, rng)
    for name, part in spec.action.items():
        if (commands := _commands(name, part, length, statistics, rng)) is not None:
            columns["steps/" + part.field].reshape(length, -1)[:, part.columns] = commands
    if (turn := spec.state.get("rotation")) and turn.form == "euler_xyz":
        columns["steps/" + turn.field][1:3, turn.columns[2]] = 3.1, -3.1  # the yaw passes half a turn
    columns["steps/is_first"], columns["steps/is_last"] = np.arange(length) == 0, np.arange(length) == length - 1
    return columns


def _nest(features, columns, prefix="", step=None):
    tree = {}
    for key, child in features.items():
        if isinstance(child, F.Dataset):
            tree[key] = [_nest(child.feature, columns, "steps/", t) for t in range(len(columns["steps/is_first"]))]
        elif isinstance(child, F.FeaturesDict):
            tree[key] = _nest(child, columns, f"{prefix}{key}/", step)
        else:
            tree[key] = columns[prefix + key] if step is None else columns[prefix + key][step]
    return tree


class Miniatures:
    """`miniatures[name]` is that dataset's version folder under `root`, written when first asked for."""

    def __init__(self, root, real_data, published):
        self.root, self._real_data, self._published = root, real_data, published

    def __getitem__(self, name):
        folder = self.root / name / PurePosixPath(DATASETS[name].url).name
        return folder if folder.exists() else self.write(folder, name)

    def write(self, folder, name, resized=None):
        """With `resized`, a copy whose colour cameras are JPEGs of that height and width."""
        features, stored_name = schema(self._real_data, name)
        if resized:
            observation = {
                key: F.Image(shape=(*resized, 3), encoding_format="jpeg")
                if isinstance(feature, F.Image) and feature.shape[-1] == 3
                else feature
                for key, feature in features["steps"]["observation"].items()
            }
            steps = F.Dataset({**features["steps"].feature, "observation": observation})
            features = F.FeaturesDict({**features, "steps": steps})
        spec, rng = load_robot(name), np.random.default_rng(zlib.crc32(name.encode()))
        episodes = [_columns(features, spec, self._published.get(name), n, rng) for n in range(len(LENGTHS))]

        folder.mkdir(parents=True)
        identity = tfds.core.DatasetIdentity(stored_name, tfds.core.Version(folder.name), str(folder), __name__)
        writer = tfds.core.SequentialWriter(tfds.core.DatasetInfo(builder=identity, features=features), len(LENGTHS))
        writer.initialize_splits(["train"])
        writer.add_examples({"train": [_nest(features, columns) for columns in episodes]})
        writer.close_all()
        return folder
