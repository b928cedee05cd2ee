"""A point robot that goes up a plane to a goal, round a disc. Its demonstrations take both ways from every start."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from octojax.data.recording import Recorder
from octojax.robot import parse_robot

RADIUS, GOAL, REACHED = 0.3, np.array([0.0, 1.0]), 0.1
"""The disc is centred on the origin."""
_SPREAD, _BERTH, _SPEED, _SLIP, _MAX_STEPS = 0.1, 0.55, 0.06, 0.01, 64
_PLANE = {"columns": [0, 1], "kind": "position", "axes": "xy"}
_STATE = {"position": _PLANE | {"field": "observation/state"}}
_ACTION = {"position": _PLANE | {"field": "action", "mode": "delta", "limits": [[-_SPEED, _SPEED]]}}
SPEC = parse_robot({"name": "point", "state": _STATE, "action": _ACTION}, __name__)


class Obstacle(gymnasium.Env[np.ndarray, np.ndarray]):
    """An episode fails on touching the disc. `paths` gets the positions of each episode, by its seed."""

    observation_space, action_space = spaces.Box(-5, 5, (2,)), spaces.Box(-_SPEED, _SPEED, (2,))

    def __init__(self, paths: dict[Any, list[np.ndarray]] | None = None) -> None:
        self._paths = {} if paths is None else paths

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._path = self._paths[seed] = [self.np_random.uniform(-_SPREAD, _SPREAD, 2) - GOAL]
        return self._path[0].astype(np.float32), {}

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._path.append(position := self._path[-1] + action)
        success, hit = bool(np.hypot(*position - GOAL) < REACHED), bool(np.hypot(*position) < RADIUS)
        late = len(self._path) > _MAX_STEPS
        return position.astype(np.float32), float(success), success or hit, late, {"success": success}


def expert(position: np.ndarray, side: int) -> np.ndarray:
    """A step `[2]` toward a point beside the disc, and from there toward the goal. `side` is -1 for left, or 1."""
    heading = ((side * _BERTH, 0) if position[1] < -_SPEED / 2 else GOAL) - position
    return _SPEED * heading / np.hypot(*heading)


def record_obstacle(path: str | Path, starts: int) -> Path:
    """Records until `path` holds two episodes from each start. The robot slips, so the data shows how to recover."""
    env = Obstacle()
    with Recorder(path, SPEC) as recorder:
        for number in range(recorder.episodes, 2 * starts):
            (position, _), rng, ended, late = (
                env.reset(seed=number // 2),
                np.random.default_rng([number, 1]),
                False,
                False,
            )
            while not (ended or late):
                recorder.add({"state": position}, action := expert(position, 1 if number % 2 else -1))
                position, _, ended, late, info = env.step(action + rng.normal(0, _SLIP, 2))
            recorder.end_episode(info["success"])
    return recorder.folder


def route(path: np.ndarray) -> str:
    """The side on which positions `[steps, 2]` first pass the disc's centre: `left`, `right` or `neither`."""
    passed = path[path[:, 1] >= 0]
    return "neither" if not len(passed) else "left" if passed[0, 0] < 0 else "right"


def commitment(path: np.ndarray) -> str:
    """Whether a first chunk, as positions `[H + 1, 2]`, `keeps` to one route, `switches` or goes `between` them.

    A step follows a route if it goes that way by at least half as much as the expert's from the middle start.
    """
    sideways = np.diff(path[:, 0]) / expert(-GOAL, 1)[0]
    left, right = sideways <= -0.5, sideways >= 0.5
    return "keeps" if left.all() or right.all() else "switches" if left.any() and right.any() else "between"
