"""What a robot is asked to do, and when it has succeeded or failed."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from octojax.sim.scene import Scene, Thing, distance

Skill = Literal["reach", "push", "place"]
SKILLS: tuple[Skill, ...] = get_args(Skill)
STANDARD_SKILL: Skill = "place"

TIME_LIMIT = 6.0  # seconds
PLACE_TOLERANCE = 0.04
PUSH_DISTANCE = 0.06
PUSH_DRIFT = 0.04
DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "forward": (0, 1), "back": (0, -1)}


@dataclass
class Goal:
    skill: Skill
    thing: Thing
    start: tuple[float, float]
    target: Thing
    direction: str

    @classmethod
    def random(cls, skill: Skill, scene: Scene, rng: np.random.Generator) -> Goal:
        thing = scene.objects[rng.integers(len(scene.objects))]
        target = scene.targets[rng.integers(len(scene.targets))]
        with_room = [name for name, (x, y) in DIRECTIONS.items() if thing.x * x + thing.y * y < 0.1]
        return cls(skill, thing, (thing.x, thing.y), target, with_room[rng.integers(len(with_room))])

    @property
    def instruction(self) -> str:
        if self.skill == "reach":
            return f"reach the {self.thing.name}"
        if self.skill == "push":
            return f"push the {self.thing.name} {self.direction}"
        return f"put the {self.thing.name} on the {self.target.name}"

    def outcome(self, scene: Scene) -> bool | None:
        """True on success, False on a mistake that ends the episode, and None while it goes on."""
        held = [tool.held for tool in scene.tools if tool.held]
        if self.skill == "reach":
            reached = [thing for tool in scene.tools if (thing := tool.held or scene.between_jaws(tool))]
            return all(thing is self.thing for thing in reached) if reached else None
        if self.skill == "push":
            if held:
                return False
            x, y = DIRECTIONS[self.direction]
            dx, dy = self.thing.x - self.start[0], self.thing.y - self.start[1]
            return (dx * x + dy * y >= PUSH_DISTANCE and abs(dx * y - dy * x) <= PUSH_DRIFT) or None
        if any(thing is not self.thing for thing in held):
            return False
        return self.placed(scene) or None

    def placed(self, scene: Scene) -> bool:
        free = all(tool.held is not self.thing for tool in scene.tools)
        return free and distance(self.thing, self.target) <= PLACE_TOLERANCE
