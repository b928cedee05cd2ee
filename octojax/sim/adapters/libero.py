"""LIBERO (Liu et al., 2023) under OpenVLA's protocol: fixed starts, ten steps to settle, and a limit for each suite."""

import io
import logging
import re
import runpy
import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import libero
import numpy as np

from octojax.console import say
from octojax.errors import OctojaxError
from octojax.robot.spec import RobotSpec
from octojax.sim.adapters import Tasks, layouts, libero_files, select
from octojax.sim.adapters.cameras import Cameras
from octojax.sim.record import EVALUATION_SEEDS

_LIMITS = {"spatial": 220, "object": 280, "goal": 300, "10": 520, "90": 400}
_SETTLING, _IDLE = 10, np.array([0, 0, 0, 0, 0, 0, -1.0])
_ROOT = Path(libero.__file__).parent / "libero"
_ASSETS = ("articulated_objects", "stable_scanned_objects", "turbosquid_objects", "stable_hope_objects", "scenes")


def tasks(selection: str, spec: RobotSpec, effects: bool = True, height: int | None = None) -> Tasks:
    """Suites, or tasks such as `goal/3` and `goal/turn_on_the_stove`.

    The default is the suite that the spec is named after, or else all but `90`, with the look of the recordings.
    """
    layout = layouts.fit("LIBERO", spec, layouts.LIBERO)
    height = (256 if layout.mirrored else 128) if height is None else height
    layouts.check_arguments("LIBERO", effects=(effects, bool), height=(height, int))
    # Its package imports PyTorch.
    listed = runpy.run_path(str(_ROOT / "benchmark/libero_suite_task_map.py"))["libero_task_map"]
    known, groups = {}, dict[str, list[str]]()
    for suite in _LIMITS:
        for number, task in enumerate(listed[f"libero_{suite}"]):
            known[name := f"{suite}/{task.lower()}"] = suite, task
            groups.setdefault(suite, []).append(name)
            groups[f"{suite}/{number}"] = [name]
    if not selection:
        named = re.search(f"libero_({'|'.join(_LIMITS)})", spec.name)
        selection = named[1] if named else "spatial,object,goal,10"
        say(f"No suite of LIBERO is named, so this runs libero/{selection}.")
    chosen = select("LIBERO", selection, known, groups)
    _require_assets()
    return {name: partial(Libero, *known[name], layout, effects, height) for name in chosen}


def _require_assets() -> None:
    """LIBERO looks in these two places. It would then download in each worker at once, and go on if that failed."""
    cache = Path.home() / ".cache/libero/assets"
    if not (_ROOT / "assets").exists() and not all((cache / folder).is_dir() for folder in _ASSETS):
        command = f"hf download lerobot/libero-assets --repo-type dataset --local-dir {cache}"
        raise OctojaxError(f"LIBERO's meshes and textures are not installed. Run: {command}")


def _make(file: Path) -> Any:
    # On a terminal, LIBERO's first import asks where datasets go. Robosuite's warns of an optional file.
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with redirect_stdout(io.StringIO()):
            from libero.libero.envs.env_wrapper import ControlEnv

            # Its renderer assumes that a process has no other, and a hard reset loads every mesh again.
            return ControlEnv(str(file), use_camera_obs=False, has_offscreen_renderer=False, hard_reset=False)
    finally:
        logging.disable(before)


class Libero(layouts.Simulated):
    """Episodes 0 to 49 have the benchmark's starts. Each later one draws its own, so that no start counts twice.

    The first success ends an episode.
    """

    def __init__(self, suite: str, task: str, layout: layouts.Layout, effects: bool, height: int) -> None:
        super().__init__(layout, "agentview", (height, height), 20)
        self._limit, self._instruction = _LIMITS[suite], libero_files.instruction(task)
        self._starts = libero_files.initial_states(_ROOT / f"init_files/libero_{suite}/{task}.pruned_init")
        self._world = _make(_ROOT / f"bddl_files/libero_{suite}/{task}.bddl")
        sim = self._world.sim
        self._cameras = Cameras(sim.model._model, sim.data._data, effects, hidden_groups=(0,))  # collision shapes

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        super().reset(seed=seed)
        number = int(self.np_random.integers(len(self._starts))) if seed is None else seed % EVALUATION_SEEDS
        world, gripper = self._world, self._world.robots[0].gripper
        # A stored start leaves out the furniture, which LIBERO places with NumPy's global generator.
        others = np.random.get_state()  # noqa: NPY002
        world.seed(number % 2**32)
        with redirect_stdout(sys.stderr):
            world.reset()
            np.random.set_state(others)  # noqa: NPY002
            gripper.current_action = np.zeros(gripper.dof)  # only a hard reset forgets it
            if number < len(self._starts):
                world.set_init_state(self._starts[number])
            for _ in range(_SETTLING):
                sensed = world.step(_IDLE)[0]
        self._steps = 0
        return self._look(sensed), {"instruction": self._instruction, "success": False}

    def step(self, action: np.ndarray) -> tuple[dict[str, np.ndarray], float, bool, bool, dict[str, Any]]:
        with redirect_stdout(sys.stderr):
            sensed, reward, done, _ = self._world.step(self._command(action))
        self._steps, success = self._steps + 1, bool(done)
        return self._look(sensed), float(reward), success, self._steps >= self._limit, {"success": success}

    def close(self) -> None:
        self._cameras.close()

    def _shoot(self, camera: str) -> np.ndarray:
        return self._cameras.shoot(camera, *self._size)

    def _look(self, sensed: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        from robosuite.utils.transform_utils import quat2axisangle

        # The hand points down, at about half a turn. The recordings go on past it, where SciPy would flip the axis.
        rotation = quat2axisangle(sensed["robot0_eef_quat"])
        parts = sensed["robot0_eef_pos"], rotation, sensed["robot0_gripper_qpos"], sensed["robot0_joint_pos"]
        return self._observe(np.concatenate(parts))
