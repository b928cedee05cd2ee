"""Records the scripted experts as RLDS."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from octojax.console import track
from octojax.data.rlds import write_rlds
from octojax.sim import expert
from octojax.sim.env import Tabletop
from octojax.sim.robots import ROBOTS
from octojax.sim.tasks import SKILLS, Skill

EVALUATION_SEEDS = 1 << 40
"""Recordings draw their scenes from seeds below this, and evaluation counts up from it."""

_SLIP = 0.008  # metres
_FUMBLE = 0.04


def demonstrate(env: Tabletop, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """One successful episode.

    The action recorded is the expert's. The one carried out slips a little and now and then fumbles the gripper,
    so that the data shows how to recover.
    """
    while True:
        observation, info = env.reset(seed=int(rng.integers(EVALUATION_SEEDS)))
        observations, actions, done = [], [], False
        while not done:
            observations.append(observation)
            actions.append(env.expert_action())
            observation, _, terminated, truncated, info = env.step(env.action_for(_disturb(env, actions[-1], rng)))
            done = terminated or truncated
        if info["success"]:
            break
    last = np.arange(len(actions)) == len(actions) - 1
    return {
        **{f"observation/{name}": np.stack([step[name] for step in observations]) for name in observation},
        "action": np.stack(actions),
        "language_instruction": np.full(len(actions), info["instruction"]),
        "reward": last.astype(np.float32),
        "is_terminal": last,
    }


def _disturb(env: Tabletop, action: np.ndarray, rng: np.random.Generator) -> list[expert.Command]:
    commands = []
    for goal, close in env.commands_for(action):
        x, y, z = (goal + rng.normal(0, _SLIP, 3)).tolist()
        commands.append(expert.Command((x, y, z), close != (rng.random() < _FUMBLE)))
    return commands


def record(path: str | Path, robot: str, episodes: int, skills: Sequence[Skill] = SKILLS, seed: int = 0) -> Path:
    """Writes a dataset of one robot taking the skills in turn, and returns the folder with its shards."""
    envs = [Tabletop(robot, skill) for skill in skills]
    spec, rng = envs[0].robot.spec, np.random.default_rng([seed, list(ROBOTS).index(robot)])
    numbers = track(range(episodes), f"Recording {robot}")
    return write_rlds(path, spec.name, (demonstrate(envs[number % len(envs)], rng) for number in numbers), spec)
