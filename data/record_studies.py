"""Records the datasets of the studies in configs/studies. Those that are there already are left as they are."""

import argparse
from pathlib import Path

import numpy as np

from octojax.data.rlds import write_rlds
from octojax.robot import RobotSpec
from octojax.sim.env import Tabletop
from octojax.sim.record import demonstrate

Episode = dict[str, np.ndarray]


def in_centimetres(episode: Episode, spec: dict) -> None:
    """With a gripper that closes at 1."""
    for role, field in (("state", "observation/state"), ("action", "action")):
        episode[field] = episode[field] * [100, 100, 100, -1] + [0, 0, 0, 1]
        spec[role]["position"]["unit"] = "cm"
        spec[role]["gripper"] |= {"open": 0, "closed": 1}
    spec["action"]["position"]["limits"] = [[-4, 4]]


def in_bgr(episode: Episode, spec: dict) -> None:
    for camera in spec["cameras"].values():
        episode[camera["field"]], camera["colour"] = episode[camera["field"]][..., ::-1], "bgr"


def with_axes_swapped(episode: Episode, spec: dict) -> None:
    """A fault, and so the one change that the spec does not declare."""
    episode["action"] = episode["action"][:, [1, 0, 2, 3]]


DATASETS = {
    "gantry_few": ("gantry", 200, None),
    "gantry_small": ("gantry", 100, None),
    "gantry_large": ("gantry", 300, None),
    "gantry_cm": ("gantry", 100, in_centimetres),
    "gantry_bgr": ("gantry", 100, in_bgr),
    "gantry_corrupt": ("gantry", 200, with_axes_swapped),
    "scara": ("scara", 1000, None),
    "duo": ("duo", 1000, None),
    "gantry_many": ("gantry", 900, None),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out", type=Path)
parser.add_argument("--episodes", type=int, help="for every dataset, in place of its own number")
arguments = parser.parse_args()

for number, (name, (robot, count, change)) in enumerate(DATASETS.items()):
    if any((arguments.out / name).glob("[!.]*")):
        continue
    env, rng = Tabletop(robot), np.random.default_rng([1, number])
    episodes, spec = [demonstrate(env, rng) for _ in range(arguments.episodes or count)], env.robot.spec.model_dump()
    for episode in episodes if change else ():
        change(episode, spec)
    print(write_rlds(arguments.out / name, name, episodes, RobotSpec.parse(spec, name)))
