"""The built-in robots. Each speaks its own units, written here apart from its spec so that each checks the other."""

import math
from abc import ABC, abstractmethod

import numpy as np

from octojax.errors import OctojaxError, suggest
from octojax.robot import load_robot
from octojax.sim.expert import Command
from octojax.sim.scene import MAX_HEIGHT, Point, Tool, clamp

SPEED = 0.4  # metres a second, along the table and vertically


class Robot(ABC):
    """Translates between tool commands and one robot's state and action vectors."""

    name: str
    image_size = 64
    colour: tuple[int, int, int]
    start_ranges: tuple[tuple[float, float], ...] = ((-0.15, 0.15),)
    """The range of x in which each tool starts."""

    def __init__(self) -> None:
        self.spec = load_robot(f"tabletop_{self.name}")
        self.period = 1 / float(self.spec.rate_hz)

    @abstractmethod
    def state(self, tool: Tool) -> list[float]:
        """One tool's part of the state vector."""

    @abstractmethod
    def action(self, tool: Tool, command: Command) -> list[float]:
        """One tool's part of the action that carries out a command."""

    @abstractmethod
    def execute(self, tool: Tool, action: list[float]) -> Command:
        """Where an action gets the tool in one control period."""

    @abstractmethod
    def links(self, tool: Tool, index: int) -> list[tuple[float, float]]:
        """The corners of the arm as the camera sees it."""

    def _step(self, dx: float, dy: float, dz: float) -> Point:
        """A displacement, cut to what the motors manage in one period."""
        most = SPEED * self.period
        scale = most / max(most, math.hypot(dx, dy))
        return dx * scale, dy * scale, clamp(dz, -most, most)

    def _step_towards(self, tool: Tool, goal: Point) -> Point:
        return self._step(goal[0] - tool.x, goal[1] - tool.y, goal[2] - tool.z)


def _moved(tool: Tool, step: Point) -> Point:
    return tool.x + step[0], tool.y + step[1], tool.z + step[2]


class Gantry(Robot):
    name, colour = "gantry", (40, 40, 40)

    def state(self, tool: Tool) -> list[float]:
        return [tool.x, tool.y, tool.z, tool.opening]

    def action(self, tool: Tool, command: Command) -> list[float]:
        return [*self._step_towards(tool, command.goal), 0.0 if command.close else 1.0]

    def execute(self, tool: Tool, action: list[float]) -> Command:
        return Command(_moved(tool, self._step(*action[:3])), action[3] < 0.5)

    def links(self, tool: Tool, index: int) -> list[tuple[float, float]]:
        return [(tool.x, 0.25), (tool.x, tool.y)]


class Scara(Robot):
    name, colour = "scara", (20, 50, 60)
    _BASE_Y, _LINK = -0.32, 0.29
    _JOINT_SPEED = 90.0  # degrees a second

    def _angles(self, x: float, y: float) -> tuple[float, float]:
        reach = min(math.hypot(x, y - self._BASE_Y) / (2 * self._LINK), 1.0)
        return math.degrees(math.atan2(y - self._BASE_Y, x) - math.acos(reach)), math.degrees(2 * math.acos(reach))

    def _corners(self, shoulder: float, elbow: float) -> list[tuple[float, float]]:
        corners = [(0.0, self._BASE_Y)]
        for angle in (math.radians(shoulder), math.radians(shoulder + elbow)):
            x, y = corners[-1]
            corners.append((x + self._LINK * math.cos(angle), y + self._LINK * math.sin(angle)))
        return corners

    def state(self, tool: Tool) -> list[float]:
        return [*self._angles(tool.x, tool.y), 1000 * tool.z, 1 - tool.opening]

    def action(self, tool: Tool, command: Command) -> list[float]:
        return [*self._angles(*command.goal[:2]), 1000 * command.goal[2], float(command.close)]

    def execute(self, tool: Tool, action: list[float]) -> Command:
        shoulder, elbow = self._angles(tool.x, tool.y)
        turns = action[0] - shoulder, action[1] - elbow
        most = self._JOINT_SPEED * self.period
        scale = most / max(most, *map(abs, turns))
        x, y = self._corners(shoulder + turns[0] * scale, elbow + turns[1] * scale)[-1]
        return Command((x, y, tool.z + self._step(0, 0, action[2] / 1000 - tool.z)[2]), action[3] > 0.5)

    def links(self, tool: Tool, index: int) -> list[tuple[float, float]]:
        return self._corners(*self._angles(tool.x, tool.y))


class Duo(Robot):
    name, colour = "duo", (60, 30, 30)
    start_ranges = ((-0.19, -0.1), (0.1, 0.19))

    def state(self, tool: Tool) -> list[float]:
        return [100 * tool.x, 100 * tool.y, 100 * tool.z, 1 - 2 * tool.opening]

    def action(self, tool: Tool, command: Command) -> list[float]:
        return [*(100 * value for value in self._step_towards(tool, command.goal)), 1.0 if command.close else -1.0]

    def execute(self, tool: Tool, action: list[float]) -> Command:
        return Command(_moved(tool, self._step(*(value / 100 for value in action[:3]))), action[3] > 0)

    def links(self, tool: Tool, index: int) -> list[tuple[float, float]]:
        return [(0.3 if index else -0.3, 0.0), (tool.x, tool.y)]


class Picker(Robot):
    name, colour = "picker", (30, 30, 70)
    image_size = 96

    def state(self, tool: Tool) -> list[float]:
        return [1000 * tool.x, 1000 * tool.y, 1000 * tool.z, 80 * tool.opening]

    def action(self, tool: Tool, command: Command) -> list[float]:
        return [*(1000 * value for value in command.goal), 0.0 if command.close else 80.0]

    def execute(self, tool: Tool, action: list[float]) -> Command:
        goal = action[0] / 1000, action[1] / 1000, action[2] / 1000
        return Command(_moved(tool, self._step_towards(tool, goal)), action[3] < 40)

    def links(self, tool: Tool, index: int) -> list[tuple[float, float]]:
        return [(-0.25, 0.25), (tool.x, tool.y), (0.25, 0.25)]


ROBOTS: dict[str, type[Robot]] = {"gantry": Gantry, "scara": Scara, "duo": Duo, "picker": Picker}


def make_robot(name: str) -> Robot:
    if name not in ROBOTS:
        raise OctojaxError(f"The built-in world has no robot '{name}'. {suggest(name, ROBOTS)}")
    return ROBOTS[name]()


def starting_tools(robot: Robot, rng: np.random.Generator) -> list[Tool]:
    return [Tool(rng.uniform(*span), rng.uniform(-0.15, 0.15), MAX_HEIGHT) for span in robot.start_ranges]
