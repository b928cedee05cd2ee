"""Tasks of three steps, each of which is to put one object in its place."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from octojax.sim.scene import OBJECTS, Scene, Thing
from octojax.sim.tasks import Goal

ChoreName = Literal["clear", "gather"]
CHORES: tuple[ChoreName, ...] = get_args(ChoreName)
_FRUIT = ("apple", "lime", "lemon", "plum")


@dataclass
class Chore:
    instruction: str
    steps: list[Goal]
    """In a fixed order, so that a scene has just one right next step."""

    @classmethod
    def random(cls, name: ChoreName, scene: Scene, rng: np.random.Generator) -> Chore:
        """To `clear`, the scene's targets become the plate, which is for fruit, and the tray."""
        first, second = (scene.targets[i] for i in rng.permutation(2))
        if name == "clear":
            first.name, second.name = "plate", "tray"

        def step(thing: Thing) -> Goal:
            home = second if name == "clear" and thing.name not in _FRUIT else first
            return Goal("place", thing, (thing.x, thing.y), home, "")

        instruction = "clear the table" if name == "clear" else f"put everything on the {first.name}"
        return cls(instruction, [step(thing) for thing in sorted(scene.objects, key=lambda x: OBJECTS.index(x.name))])

    def left(self, scene: Scene) -> list[Goal]:
        """The steps that remain. What is in the jaws comes first."""
        held = [tool.held for tool in scene.tools]
        undone = [step for step in self.steps if not step.placed(scene)]
        return sorted(undone, key=lambda step: all(thing is not step.thing for thing in held))

    def undo(self, scene: Scene, rng: np.random.Generator) -> bool:
        """Once the second object is in the jaws, puts the first back on the table. Returns whether it has."""
        done = [step for step in self.steps if step.placed(scene)]
        if not (done and any(tool.held for tool in scene.tools)):
            return False
        thing = done[0].thing
        spot = Thing.apart(thing.name, [other for other in scene.objects + scene.targets if other is not thing], rng)
        thing.x, thing.y = spot.x, spot.y
        return True
