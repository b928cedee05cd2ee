"""Push-T (Chi et al., 2023) through gym-pusht, as Diffusion Policy's zarr files or LeRobot's datasets record it."""

import os
from functools import partial
from typing import Any

import gymnasium
import numpy as np

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")

from gym_pusht.envs import PushTEnv

from octojax.robot.spec import RobotSpec
from octojax.sim.adapters import Tasks, select

_GOALS = {"centre": (256, 256, np.pi / 4), "corner": (356, 356, np.pi / 4)}
_MAX_STEPS, _VIDEO_SIZE = 300, 256
_KEYPOINTS = np.array(
    [
        [9.27, -60.98, 60.91, -0.27, -14.06, 39.0, -39.97, -16.82, 23.54],
        [90.04, -1.19, -1.39, 25.54, 122.82, 32.86, 32.73, 62.86, -1.7],
    ]
)
"""Where the zarr files' nine keypoints lie on the block."""


def tasks(selection: str, spec: RobotSpec) -> Tasks:
    """`centre`, the default, is gym-pusht's own task. `corner` is that of recordings whose goal lies at (356, 356)."""
    fields = {camera.field for camera in spec.cameras.values()} | {part.field for part in spec.state.values()}
    columns = {n for part in spec.state.values() if part.field == "observation/state" for n in part.columns}
    whole = bool(fields & {"observation/img", "observation/keypoint"} or columns - {0, 1})
    goals = select("pusht", selection, _GOALS, {"": ["centre"]})
    return {goal: partial(PushT, goal, whole, pixels=bool(spec.cameras)) for goal in goals}


class PushT(gymnasium.Wrapper[Any, Any, Any, Any]):
    """The `score` is the share of the goal that the block covers, and more than 0.95 is a success.

    With `whole`, the state is a zarr file's: the pusher and then the block's pose. LeRobot's is the pusher alone.
    """

    env: Any

    def __init__(self, goal: str = "centre", whole: bool = True, pixels: bool = True) -> None:
        super().__init__(PushTEnv(visualization_width=_VIDEO_SIZE, visualization_height=_VIDEO_SIZE))
        self._goal, self._whole, self._pixels = goal, whole, pixels

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        world = self.env
        if self._goal == "centre":
            world.reset(seed=seed, options=options)
        else:  # these recordings turn the block and then place it, where gym-pusht turns it last and so shifts it
            draw = np.random.default_rng(seed)
            start = [*draw.integers(50, 450, 2), *draw.integers(100, 400, 2), draw.uniform(-np.pi, np.pi)]
            start = np.array((options or {}).get("reset_to_state", start), float).tolist()
            world._setup()
            world.block.angle, world._last_action = start[4], None
            world._set_state(start)
        world.goal_pose, self._steps = np.array(_GOALS[self._goal]), 0
        return self._observe(), {"success": False}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        _, reward, success, _, info = self.env.step(action)
        self._steps += 1
        told = {"success": success, "score": info["coverage"]}
        return self._observe(), reward, success, self._steps >= _MAX_STEPS, told

    def _observe(self) -> dict[str, np.ndarray]:
        world = self.env
        state = world.get_obs()
        cos, sin = np.cos(state[4]), np.sin(state[4])
        observation = {
            "state": state if self._whole else state[:2],
            "keypoint": _KEYPOINTS.T @ [[cos, sin], [-sin, cos]] + state[2:4],
            "environment_state": world.get_keypoints(world._block_shapes).ravel(),
        }
        return observation | dict.fromkeys(("img", "image"), world._render()) if self._pixels else observation
