"""SIMPLER's four WidowX tasks (Li et al., 2024) through ManiSkill 3, for policies trained on BridgeData."""

import logging
from functools import partial
from typing import Any

import numpy as np
from mani_skill.utils import assets
from mani_skill.utils.registration import REGISTERED_ENVS

from octojax.errors import OctojaxError
from octojax.robot.spec import RobotSpec
from octojax.sim.adapters import Tasks, layouts, select, widowx
from octojax.sim.record import EVALUATION_SEEDS

_TASKS = {
    "spoon": "PutSpoonOnTableClothInScene-v1",
    "carrot": "PutCarrotOnPlateInScene-v1",
    "stack": "StackGreenCubeOnYellowCubeBakedTexInScene-v1",
    "eggplant": "PutEggplantInBasketScene-v1",
}
EPISODES = 24
"""By default: one for each start of the first three tasks."""
JUDGES_LAST_STEP = True
_CAMERA = "3rd_view_camera"


def tasks(selection: str, spec: RobotSpec) -> Tasks:
    """By default, all four."""
    layout = layouts.fit("SIMPLER", spec, layouts.BRIDGE)
    chosen = select("SIMPLER", selection, _TASKS, {"": _TASKS})
    # ManiSkill would ask on standard input.
    if missing := [name for name in ("bridge_v2_real2sim", "widowx250s") if not assets.is_data_source_downloaded(name)]:
        commands = "".join(f"\n  python -m mani_skill.utils.download_asset {name}" for name in missing)
        raise OctojaxError(f"SIMPLER's assets are not installed. Run:{commands}")
    return {task: partial(Simpler, task, layout) for task in chosen}


class Simpler(layouts.Simulated):
    """As in SIMPLER, an episode runs to its limit and only its last step is judged. A grasp has a `score` of a half.

    Seeds go round the `metadata["starts"]` fixed starts, so more episodes than that are not independent trials.
    """

    def __init__(self, task: str, layout: layouts.Layout) -> None:
        registered = REGISTERED_ENVS[_TASKS[task]]
        # ManiSkill keeps both on the class, so that a process's tasks would get each other's backgrounds.
        own: dict[str, Any] = {"_rgb_overlay_images": {}, "_objects_to_remove_from_greenscreen": []}
        scene = type(registered.cls.__name__, (registered.cls,), own)
        logging.getLogger("mani_skill ").setLevel(logging.ERROR)  # its warnings are about its own scenes
        try:
            self._world = world = scene(obs_mode="rgb+segmentation", sim_backend="physx_cpu")
        except RuntimeError as error:
            advice = "It needs a Vulkan driver: a GPU's, or a recent lavapipe."
            raise OctojaxError(f"ManiSkill cannot start SIMPLER's scene: {error}\n{advice}") from None
        camera = world._sensor_configs[_CAMERA]
        super().__init__(layout, _CAMERA, (camera.height, camera.width), world.control_freq)
        self._limit = registered.max_episode_steps
        self.metadata["starts"] = len(world.xyz_configs) * len(world.quat_configs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        super().reset(seed=seed)
        number = int(self.np_random.integers(EVALUATION_SEEDS)) if seed is None else seed % EVALUATION_SEEDS
        start, self._steps = number % self.metadata["starts"], 0
        sensed, _ = self._world.reset(seed=start, options={"episode_id": start})
        return self._look(sensed), {"instruction": self._world.get_language_instruction()[0], "success": False}

    def step(self, action: Any) -> tuple[dict[str, np.ndarray], float, bool, bool, dict[str, Any]]:
        sensed, *_, info = self._world.step(widowx.command(self._command(action)))
        self._steps += 1
        success = (last := self._steps >= self._limit) and bool(info["success"])
        score = 1.0 if success else 0.5 * bool(info["is_src_obj_grasped"])
        return self._look(sensed), float(success), False, last, {"success": success, "score": score}

    def close(self) -> None:
        self._world.close()

    def _shoot(self, camera: str) -> np.ndarray:
        return self._sensors[camera]["rgb"][0].cpu().numpy()

    def _look(self, sensed: dict[str, Any]) -> dict[str, np.ndarray]:
        self._sensors, hand = sensed["sensor_data"], self._world.agent.controller.controllers["arm"].ee_pose_at_base
        return self._observe(widowx.state(hand.raw_pose[0].numpy(), sensed["agent"]["qpos"][0, -2:].numpy()))
