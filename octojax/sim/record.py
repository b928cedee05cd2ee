"""Records the scripted experts as RLDS."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from octojax.console import track
from octojax.data.rlds import write_rlds
from octojax.errors import OctojaxError
from octojax.robot.registry import load_robot
from octojax.sim import expert
from octojax.sim.chores import CHORES, ChoreName
from octojax.sim.env import Tabletop
from octojax.sim.robots import ROBOTS
from octojax.sim.tasks import SKILLS, Skill

if TYPE_CHECKING:
    from octojax.policy import Policy

EVALUATION_SEEDS = 1 << 40
"""Recordings draw their scenes from seeds below this, and evaluation counts up from it."""

_SLIP = 0.008  # metres
_FUMBLE = 0.04
_DRIFT, _PERSISTENCE = 0.15, 0.8  # of a full Meta-World command, and from one step to the next
_LINGER = 10  # Meta-World's successes come well short of the goal
_ATTEMPTS = 50
_WAIT = 3
"""Steps for which the tool holds still after a step of a chore that was asked for alone, as it must for a planner."""


def demonstrate(env: Tabletop, rng: np.random.Generator, subtasks: bool = False) -> dict[str, np.ndarray]:
    """One successful episode in the built-in world."""
    episode = _demonstrate(env, rng, partial(_slip, env, rng), _WAIT * (subtasks and env.skill == "place"))
    return ({"subtask": episode["language_instruction"]} if subtasks else {}) | episode


def _demonstrate(
    env: Any, rng: np.random.Generator, disturb: Callable[[np.ndarray], np.ndarray], linger: int = 0
) -> dict[str, np.ndarray]:
    """One successful episode of an environment that has an `expert_action`, and up to `linger` steps after it.

    The action recorded is the expert's. The one carried out is disturbed, so that the data shows how to recover.
    """
    for _ in range(_ATTEMPTS):
        observation, info = env.reset(seed=int(rng.integers(EVALUATION_SEEDS)))
        instruction, steps = info["instruction"], []
        ended, truncated, success = 0, False, False
        while ended <= linger and not truncated:
            steps.append((observation, action := env.expert_action(), info))
            observation, _, terminated, truncated, info = env.step(disturb(action))
            success = success if ended else info["success"]
            ended += bool(ended or terminated)
        if success:
            break
    else:
        raise OctojaxError(f"The expert failed {_ATTEMPTS} times in a row to {instruction}.")
    return _episode(steps)


def _episode(steps: list[tuple[dict[str, np.ndarray], np.ndarray, dict[str, Any]]]) -> dict[str, np.ndarray]:
    """From each step's observation, action and info."""
    observations, actions, infos = zip(*steps, strict=True)
    last = np.arange(len(actions)) == len(actions) - 1
    return {
        **{f"observation/{name}": np.stack([step[name] for step in observations]) for name in observations[0]},
        "action": np.stack(actions),
        "language_instruction": np.full(len(actions), infos[0]["instruction"]),
        **({"subtask": np.array([info["subtask"] for info in infos])} if "subtask" in infos[0] else {}),
        "reward": last.astype(np.float32),
        "is_terminal": last,
    }


def _slip(env: Tabletop, rng: np.random.Generator, action: np.ndarray) -> np.ndarray:
    """The tools slip a little, and now and then fumble."""
    commands = []
    for goal, close in env.commands_for(action):
        x, y, z = (goal + rng.normal(0, _SLIP, 3)).tolist()
        commands.append(expert.Command((x, y, z), close != (rng.random() < _FUMBLE)))
    return env.action_for(commands)


def record(
    path: str | Path,
    robot: str,
    episodes: int,
    skills: Sequence[Skill | ChoreName] = SKILLS,
    seed: int = 0,
    only: str | None = None,
    backgrounds: str | None = None,
    meddling: float = 0.0,
) -> Path:
    """Writes a dataset of one robot taking the skills in turn, and returns the folder with its shards.

    With a chore among them, every step is labelled with its subtask.
    """
    envs = [Tabletop(robot, skill, None, only, backgrounds, meddling * (skill in CHORES)) for skill in skills]
    labelled, rng = any(skill in CHORES for skill in skills), np.random.default_rng([seed, list(ROBOTS).index(robot)])
    spec = envs[0].robot.spec.model_copy(update={"subtask": "subtask" if labelled else None})
    numbers = track(range(episodes), f"Recording {robot}")
    return write_rlds(path, spec.name, (demonstrate(envs[n % len(envs)], rng, labelled) for n in numbers), spec)


def record_corrections(
    path: str | Path, policy: Policy, env: Tabletop, episodes: int, seed: int = 0, robot: str | None = None
) -> Path:
    """Writes episodes of a chore in which a script tells the policy each subtask, and the policy acts on it.

    The actions are the policy's own, so such a source is for `plan_share=1`.
    """
    from octojax.policy.executor import Executor

    executor, rng = Executor(policy, robot=robot), np.random.default_rng([seed, *b"corrections"])

    def supervise() -> dict[str, np.ndarray]:
        (observation, info), steps, over = env.reset(seed=int(rng.integers(EVALUATION_SEEDS))), [], False
        executor.reset(info["instruction"])
        while not over:
            executor.override(info["subtask"])
            steps.append((observation, action := np.asarray(executor.act(observation)), info))
            observation, _, terminated, truncated, info = env.step(action)
            over = terminated or truncated
        return _episode(steps)

    if env.skill not in CHORES:
        raise OctojaxError(f"Only {' and '.join(CHORES)} have subtasks to correct.")
    spec = env.robot.spec.model_copy(update={"subtask": "subtask"})
    return write_rlds(path, "corrections", (supervise() for _ in track(range(episodes), "Supervising")), spec)


def record_metaworld(path: str | Path, task: str, episodes: int, seed: int = 0) -> Path:
    """Writes a dataset of one Meta-World task, and returns the folder with its shards."""
    from octojax.sim.adapters.metaworld import TASKS, MetaWorld

    env, drift = MetaWorld(task), np.zeros(4)
    rng = np.random.default_rng([seed, TASKS.index(task)])

    def drifting(action: np.ndarray) -> np.ndarray:
        drift[:3] = _PERSISTENCE * drift[:3] + rng.normal(0, _DRIFT * (1 - _PERSISTENCE**2) ** 0.5, 3)
        return np.clip(action + drift, -1, 1)

    with closing(env):
        shown = (_demonstrate(env, rng, drifting, _LINGER) for _ in track(range(episodes), f"Recording {task}"))
        return write_rlds(path, f"metaworld_{task.replace('-', '_')}", shown, load_robot("metaworld_sawyer"))
