"""Specs as people come by them: drafted from a dataset's own files, or from the examples."""

from pathlib import Path

import h5py
import numpy as np

from octojax.data.draft import draft
from octojax.data.formats import open_dataset
from octojax.robot.registry import load_robot
from octojax.robot.spec import RobotSpec

EXAMPLES = Path(__file__).parents[2] / "data/robots"


def example(name):
    return load_robot(EXAMPLES / f"{name}.yaml")


def changed(spec, **keys):
    return RobotSpec.parse(spec.model_dump() | keys, "a test")


def drafted(folder, arrays):
    """From one HDF5 file. `arrays` has the shape of a step of each."""
    with h5py.File(folder / "episode_0.hdf5", "w") as file:
        for name, shape in arrays.items():
            values = np.random.default_rng(0).random((30, *shape))
            file[name] = (255 * values).astype(np.uint8) if len(shape) == 3 else values
    return draft(open_dataset(folder)).spec
