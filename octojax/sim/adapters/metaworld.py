"""Meta-World (Yu et al., 2019) from pixels, the hand's own state and an instruction."""

import warnings
from functools import partial
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium import spaces
from metaworld.env_dict import ALL_V3_ENVIRONMENTS
from metaworld.policies import ENV_POLICY_MAP

from octojax.robot.spec import RobotSpec
from octojax.sim.adapters import Tasks, select
from octojax.sim.adapters.cameras import Cameras

MT10 = {
    "reach": "reach the goal",
    "push": "push the puck to the goal",
    "pick-place": "pick up the puck and hold it at the goal",
    "door-open": "open the door",
    "drawer-open": "open the drawer",
    "drawer-close": "close the drawer",
    "button-press-topdown": "press the button from above",
    "peg-insert-side": "insert the peg into the hole",
    "window-open": "open the window",
    "window-close": "close the window",
}
"""Each task's instruction. Meta-World has none, so the other tasks are told their names."""
TASKS = tuple(name.removesuffix("-v3") for name in ALL_V3_ENVIRONMENTS)

_VIEWS = {"image": ("corner4", 96), "wrist_image": ("gripperPOV", 64), "chase_image": ("behindGripper", 64)}
_VIDEO_SIZE = 160


def tasks(selection: str, spec: RobotSpec) -> Tasks:
    """`MT10`, the default, `MT50`, or tasks by name."""
    chosen = select("Meta-World", selection, TASKS, {"": MT10, "mt10": MT10, "mt50": TASKS})
    return {task: partial(MetaWorld, task) for task in chosen}


class MetaWorld(gymnasium.Env[dict[str, np.ndarray], np.ndarray]):
    """Each seed draws its own places for the objects and the goal. The first success, or step 500, ends an episode."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 80}

    def __init__(self, task: str) -> None:
        self.render_mode, self._instruction = "rgb_array", MT10.get(task, task.replace("-", " "))
        expert: Any = ENV_POLICY_MAP[f"{task}-v3"]
        self._expert, self._world = expert(), ALL_V3_ENVIRONMENTS[f"{task}-v3"]()
        # Left alone, it ignores the seed, repeats one of 50 stored starts, and hides the goal from its expert.
        world = self._world
        world.seeded_rand_vec, world._freeze_rand_vec, world._set_task_called = True, False, True
        world._partially_observable = False
        del world.sawyer_observation_space
        self._cameras = Cameras(world.model, world.data)
        self.action_space = world.action_space
        views = {name: spaces.Box(0, 255, (size, size, 3), np.uint8) for name, (_, size) in _VIEWS.items()}
        self.observation_space: spaces.Space = spaces.Dict({**views, "state": spaces.Box(-np.inf, np.inf, (4,))})

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        super().reset(seed=seed)
        world = self._world
        world.np_random = self.np_random
        self._privileged, _ = world.reset()
        # Until the first step, the goal's marker would be drawn where the last episode had it.
        for site in world._target_site_config:
            world._set_pos_site(*site)
        mujoco.mj_forward(world.model, world.data)
        return self._observe(), {"instruction": self._instruction, "success": False}

    def step(self, action: np.ndarray) -> tuple[dict[str, np.ndarray], float, bool, bool, dict[str, Any]]:
        self._privileged, reward, _, truncated, info = self._world.step(action)
        success = bool(info["success"])
        return self._observe(), float(reward), success, truncated, {"success": success}

    def render(self) -> Any:
        return self._shoot(_VIEWS["image"][0], _VIDEO_SIZE)

    def close(self) -> None:
        self._cameras.close()

    def expert_action(self) -> np.ndarray:
        """The scripted expert's action `[4]`. It reads the true places of the objects and the goal."""
        with warnings.catch_warnings(action="ignore"):  # that its gains exceed the limits
            return np.clip(self._expert.get_action(self._privileged.copy()), -1, 1)  # some experts write to it

    def _shoot(self, camera: str, size: int) -> np.ndarray:
        frame = self._cameras.shoot(camera, size, size)
        return np.ascontiguousarray(frame[::-1, ::-1]) if camera.startswith("corner") else frame  # mounted upside down

    def _observe(self) -> dict[str, np.ndarray]:
        views = {name: self._shoot(*view) for name, view in _VIEWS.items()}
        return {**views, "state": self._privileged[:4].astype(np.float32)}
