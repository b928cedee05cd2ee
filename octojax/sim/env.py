"""The tabletop world behind the Gymnasium API."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from octojax.errors import OctojaxError, suggest
from octojax.sim import expert, render
from octojax.sim.robots import make_robot, starting_tools
from octojax.sim.scene import Scene
from octojax.sim.tasks import SKILLS, TIME_LIMIT, Goal, Skill

_WRIST_SIZE, _VIDEO_SIZE = 32, 160
_DRAWS = 2000  # each instruction has about one scene in 24, or more


class Tabletop(gymnasium.Env[dict[str, np.ndarray], np.ndarray]):
    """One robot and one skill. The seed alone sets the scene and the goal, so robots can share scenes.

    Observations hold the robot's cameras and its own state, and nothing else about the objects.
    `info` has the `instruction` and whether the episode is a `success`. With `only`, scenes are drawn until one has
    that instruction, which suits a policy that takes no language.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(
        self, robot: str = "gantry", skill: Skill = "place", render_mode: str | None = None, only: str | None = None
    ) -> None:
        if skill not in SKILLS:
            raise OctojaxError(f"The built-in world has no skill '{skill}'. {suggest(skill, SKILLS)}")
        self.robot, self.skill, self.render_mode = make_robot(robot), skill, render_mode
        self._only = only
        spec, size = self.robot.spec, self.robot.image_size
        self.metadata = {**self.metadata, "render_fps": spec.rate_hz}
        self._max_steps = round(TIME_LIMIT / self.robot.period)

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
            self.goal = Goal.random(self.skill, self.scene, self.np_random)
            if self._only in (None, self.goal.instruction):
                break
        else:
            raise OctojaxError(
                f"'{self._only}' is not an instruction to {self.skill}, as '{self.goal.instruction}' is."
            )
        self.scene.tools = starting_tools(self.robot, self.np_random)
        self._steps = 0
        return self._observe(), {"instruction": self.goal.instruction, "success": False}

    def step(self, action: np.ndarray) -> tuple[dict[str, np.ndarray], float, bool, bool, dict[str, Any]]:
        if np.shape(action) != self._low.shape or not np.isfinite(action).all():
            raise OctojaxError(f"{self.robot.name} takes {len(self._low)} finite numbers as its action, not {action}.")
        for tool, command in zip(self.scene.tools, self.commands_for(action), strict=True):
            self.scene.move(tool, command.goal)
            self.scene.grip(tool, command.close)
        self._steps += 1
        outcome = self.goal.outcome(self.scene)
        info = {"instruction": self.goal.instruction, "success": bool(outcome)}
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
