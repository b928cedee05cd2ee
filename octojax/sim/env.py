"""The tabletop world behind the Gymnasium API."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from octojax.errors import OctojaxError, suggest
from octojax.sim import expert, render
from octojax.sim.chores import CHORES, Chore, ChoreName
from octojax.sim.robots import make_robot, starting_tools
from octojax.sim.scene import Scene
from octojax.sim.tasks import SKILLS, TIME_LIMIT, Goal, Skill

_WRIST_SIZE, _VIDEO_SIZE = 32, 160
_DRAWS = 2000  # each instruction has about one scene in 24, or more
BACKGROUNDS = {"few": (0, 8), "many": (8, 1000), "unseen": (1000, 1 << 30)}
"""Ranges of tablecloths."""


class Tabletop(gymnasium.Env[dict[str, np.ndarray], np.ndarray]):
    """One robot and one skill. The seed alone sets the scene and the goal, so robots can share scenes.

    Observations hold the robot's cameras and its own state, and nothing else about the objects.
    `info` has the `instruction` and whether the episode is a `success`. With `only`, scenes are drawn until one has
    that instruction, which suits a policy that takes no language.

    A chore has three steps, and `info` also has the `subtask` that is due. With the chance `meddling`, an object that
    has been put away is moved back. `backgrounds` names the tablecloths to draw from.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(
        self,
        robot: str = "gantry",
        skill: Skill | ChoreName = "place",
        render_mode: str | None = None,
        only: str | None = None,
        backgrounds: str | None = None,
        meddling: float = 0.0,
    ) -> None:
        if skill not in SKILLS + CHORES:
            raise OctojaxError(f"The built-in world has no skill '{skill}'. {suggest(skill, SKILLS + CHORES)}")
        if backgrounds is not None and backgrounds not in BACKGROUNDS:
            raise OctojaxError(f"There are no backgrounds '{backgrounds}'. {suggest(backgrounds, BACKGROUNDS)}")
        if not isinstance(meddling, int | float) or not 0 <= meddling <= (skill in CHORES):
            raise OctojaxError(f"meddling is a chance from 0 to 1, and only for {' and '.join(CHORES)}.")
        self.robot, self.skill, self.render_mode = make_robot(robot), skill, render_mode
        self._only, self._backgrounds, self._meddling = only, backgrounds, meddling
        spec, size = self.robot.spec, self.robot.image_size
        self.metadata = {**self.metadata, "render_fps": spec.rate_hz}
        self._max_steps = round((3 if skill in CHORES else 1) * TIME_LIMIT / self.robot.period)

        width = spec.action_fields["action"]
        bounds = np.empty((width, 2), np.float32)
        for part in spec.action.values():
            bounds[part.columns, :] = part.limits or np.sort([part.open or 0, part.closed or 0])
        self._low, self._high = bounds.T
        self.action_space = spaces.Box(self._low, self._high)
        sensors: dict[str, spaces.Space] = {"image": spaces.Box(0, 255, (size, size, 3), np.uint8)}
        sensors["state"] = spaces.Box(-1e3, 1e3, (width,))
        if "wrist" in spec.cameras:
            sensors["wrist_image"] = spaces.Box(0, 255, (_WRIST_SIZE, _WRIST_SIZE, 3), np.uint8)
        if spec.depths:
            sensors["depth"] = spaces.Box(0, 1000, (size, size, 1), np.uint16)
        self.observation_space: spaces.Space = spaces.Dict(sensors)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        super().reset(seed=seed)
        for _ in range(_DRAWS):
            self.scene = Scene.random(self.np_random)
            kind: Any = Chore if self.skill in CHORES else Goal
            self._task: Chore | Goal = kind.random(self.skill, self.scene, self.np_random)
            if self._only in (None, self._task.instruction):
                break
        else:
            raise OctojaxError(
                f"'{self._only}' is not an instruction to {self.skill}, as '{self._task.instruction}' is."
            )
        self.scene.tools = starting_tools(self.robot, self.np_random)
        self._steps, self._meddles = 0, self.np_random.random() < self._meddling
        if self._backgrounds:
            self.scene.background = int(self.np_random.integers(*BACKGROUNDS[self._backgrounds]))
        return self._observe(), self._info(False)

    @property
    def goal(self) -> Goal:
        """What is to be done now."""
        return self._task if isinstance(self._task, Goal) else (self._task.left(self.scene) or self._task.steps)[0]

    def _outcome(self) -> bool | None:
        if isinstance(self._task, Goal):
            return self._task.outcome(self.scene)
        self._meddles = self._meddles and not self._task.undo(self.scene, self.np_random)
        return not self._task.left(self.scene) or None

    def _info(self, success: bool) -> dict[str, Any]:
        due = {"subtask": self.goal.instruction} if self.skill in CHORES else {}
        return {"instruction": self._task.instruction, "success": success, **due}

    def step(self, action: np.ndarray) -> tuple[dict[str, np.ndarray], float, bool, bool, dict[str, Any]]:
        if np.shape(action) != self._low.shape or not np.isfinite(action).all():
            raise OctojaxError(f"{self.robot.name} takes {len(self._low)} finite numbers as its action, not {action}.")
        for tool, command in zip(self.scene.tools, self.commands_for(action), strict=True):
            self.scene.move(tool, command.goal)
            self.scene.grip(tool, command.close)
        self._steps += 1
        info = self._info(bool(outcome := self._outcome()))
        out_of_time = outcome is None and self._steps >= self._max_steps
        return self._observe(), float(bool(outcome)), outcome is not None, out_of_time, info

    def render(self) -> Any:
        return render.colour_image(self.scene, self.robot, _VIDEO_SIZE)

    def commands_for(self, action: np.ndarray) -> list[expert.Command]:
        """What each tool would do in one step of this action `[width]`."""
        parts = np.clip(action, self._low, self._high).reshape(len(self.scene.tools), -1).tolist()
        return [self.robot.execute(tool, part) for tool, part in zip(self.scene.tools, parts, strict=True)]

    def action_for(self, commands: list[expert.Command]) -> np.ndarray:
        """This robot's action `[width]` for one command to each tool."""
        parts = [self.robot.action(tool, command) for tool, command in zip(self.scene.tools, commands, strict=True)]
        return np.clip(np.array(parts, np.float32).ravel(), self._low, self._high)

    def expert_action(self) -> np.ndarray:
        return self.action_for(expert.commands(self.scene, self.goal))

    def _observe(self) -> dict[str, np.ndarray]:
        robot, spec = self.robot, self.robot.spec
        image = render.colour_image(self.scene, robot, robot.image_size)
        observation = {
            "image": image[..., ::-1].copy() if spec.cameras["primary"].colour == "bgr" else image,
            "state": np.array([robot.state(tool) for tool in self.scene.tools], np.float32).ravel(),
        }
        if "wrist" in spec.cameras:
            observation["wrist_image"] = render.colour_image(self.scene, robot, _WRIST_SIZE, wrist=True)
        if spec.depths:
            observation["depth"] = render.depth_image(self.scene, robot.image_size)
        return observation
