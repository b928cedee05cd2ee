"""ALOHA's two simulated tasks (Zhao et al., 2023): gym-aloha's physics and stages, with only the cameras asked for."""

from functools import partial
from typing import Any

import numpy as np
from dm_control.mujoco import Physics
from dm_control.rl.control import PhysicsError
from gym_aloha import utils
from gym_aloha.constants import ASSETS_DIR, DT, FPS
from gym_aloha.tasks import sim

from octojax.errors import OctojaxError
from octojax.robot.spec import RobotSpec
from octojax.sim.adapters import Tasks, layouts, select
from octojax.sim.adapters.cameras import Cameras

_TASKS = {
    "transfer-cube": (
        sim.TransferCubeTask,
        utils.sample_box_pose,
        "Pick up the cube with the right arm and transfer it to the left arm.",
    ),
    "insertion": (sim.InsertionTask, utils.sample_insertion_pose, "Insert the peg into the socket."),
}
"""Each task's rules, its start, and the instruction in LeRobot's datasets."""


def tasks(selection: str, spec: RobotSpec, effects: bool = True, height: int = 480, steps: int = 400) -> Tasks:
    """By default, both tasks with the look of the recordings. `steps` is the time limit, at 50 Hz."""
    layouts.check_arguments("ALOHA", effects=(effects, bool), height=(height, int), steps=(steps, int))
    layout, hold = layouts.fit("ALOHA", spec, layouts.ALOHA), FPS / (spec.resample_hz or FPS)
    if not np.isclose(hold, round(hold), rtol=0.01):
        raise OctojaxError(f"ALOHA runs at {FPS} Hz or a whole fraction of it, not at {spec.resample_hz:g} Hz.")
    chosen = select("ALOHA", selection, _TASKS, {"": _TASKS})
    return {task: partial(Aloha, task, layout, effects, height, steps, round(hold)) for task in chosen}


class Aloha(layouts.Simulated):
    """The `score` is the best of the four stages so far, from 0 to 1. The last stage is success, and ends an episode.

    Each action is held for `hold` steps of the simulator.
    """

    def __init__(self, task: str, layout: layouts.Layout, effects: bool, height: int, steps: int, hold: int) -> None:
        super().__init__(layout, "top", (height, round(height * 4 / 3)), FPS / hold)
        rules, self._draw, self._instruction = _TASKS[task]
        self._rules, self._limit, self._hold = rules(), steps, hold
        self._physics = Physics.from_xml_path(str(ASSETS_DIR / f"bimanual_viperx_{task.replace('-', '_')}.xml"))
        self._cameras = Cameras(self._physics.model.ptr, self._physics.data.ptr, effects)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        super().reset(seed=seed)
        # gym-aloha takes 32 bits. A seed that fits gives the start that it gives there.
        sim.BOX_POSE[0] = np.hstack(self._draw(self.np_random.integers(2**32) if seed is None or seed >> 32 else seed))
        with self._physics.reset_context():
            self._rules.initialize_episode(self._physics)
        self._steps = self._best = 0
        return self._look(), {"instruction": self._instruction, "success": False, "score": 0.0}

    def step(self, action: np.ndarray) -> tuple[dict[str, np.ndarray], float, bool, bool, dict[str, Any]]:
        physics, rules, stage, diverged = self._physics, self._rules, 0, False
        rules.before_step(self._command(action), physics)
        try:
            for _ in range(min(self._hold, self._limit - self._steps)):
                physics.step(round(DT / physics.timestep()))
                self._steps, stage = self._steps + 1, max(stage, rules.get_reward(physics))
        except PhysicsError:  # a wild policy fails its episode, and not the whole evaluation
            diverged = True
        self._best, success = max(self._best, stage), stage == rules.max_reward
        info = {"success": success, "score": self._best / rules.max_reward}
        return self._look(), float(stage), success or diverged, self._steps >= self._limit, info

    def close(self) -> None:
        self._cameras.close()

    def _shoot(self, camera: str) -> np.ndarray:
        return self._cameras.shoot(camera, *self._size)

    def _look(self) -> dict[str, np.ndarray]:
        return self._observe(np.r_[self._rules.get_qpos(self._physics), self._rules.get_qvel(self._physics)])
