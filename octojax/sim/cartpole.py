"""Gymnasium's CartPole, as a game with a discrete action to learn from."""

from pathlib import Path

import gymnasium
import numpy as np

from octojax.console import track
from octojax.data.recording import Recorder
from octojax.robot import parse_robot

ENV = "CartPole-v1"
_STATE = {"field": "observation/state", "columns": [0, 1, 2, 3], "kind": "unknown"}
_PUSH = {"field": "action", "columns": [0], "kind": "unknown", "limits": [[0, 1]]}
SPEC = parse_robot({"name": "cartpole", "rate_hz": 50, "state": {"pole": _STATE}, "action": {"push": _PUSH}}, ENV)
"""The state is the cart's position and velocity, then the pole's angle and angular velocity.

The action is stored as an integer: 0 pushes left and 1 pushes right. A rollout rounds a command to the nearer.
"""


def expert(state: np.ndarray) -> np.ndarray:
    """States `[..., 4]` to actions `[..., 1]`: 1, to the right, where the pole will lean that way in half a second."""
    return (state[..., 2:3] + 0.5 * state[..., 3:] > 0).astype(np.int64)


def record_cartpole(path: str | Path, episodes: int, seed: int = 0, steps: int | None = None) -> Path:
    """Records the expert until `path` holds `episodes` of at most `steps`, and returns the folder with its shards."""
    with gymnasium.make(ENV, steps) as env, Recorder(path, SPEC) as recorder:
        for number in track(range(recorder.episodes, episodes), f"Recording {ENV}"):
            state, fallen, truncated = env.reset(seed=seed + number)[0], False, False
            while not (fallen or truncated):
                recorder.add({"state": state}, action := expert(state))
                state, _, fallen, truncated, _ = env.step(action.item())
            recorder.end_episode(success=not fallen)
    return recorder.folder
