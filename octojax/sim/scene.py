"""The table, the things on it and their physics. Lengths are metres from the table's centre; z is up."""

import math
from dataclasses import dataclass

import numpy as np

HALF_TABLE = 0.20
MAX_HEIGHT = 0.06
OBJECT_RADIUS = 0.02
OBJECT_HEIGHT = 0.03
TARGET_RADIUS = 0.045
TOOL_RADIUS = 0.01
GRASP_TOLERANCE = 0.025
"""How far from an object's centre the jaws may close and still take it."""

OBJECTS = ("apple", "lime", "lemon", "cube", "plum", "sponge")
TARGETS = ("plate", "tray", "mat")
_SPREAD, _SPACING = 0.15, 0.09
_CONTACT_STEP = 0.01

Point = tuple[float, float, float]


@dataclass
class Thing:
    name: str
    x: float
    y: float

    @classmethod
    def apart(cls, name: str, others: list[Thing], rng: np.random.Generator) -> Thing:
        """At a random place, well away from the `others`."""
        while True:
            thing = cls(name, *rng.uniform(-_SPREAD, _SPREAD, 2).tolist())
            if all(distance(thing, other) >= _SPACING for other in others):
                return thing


@dataclass
class Tool:
    x: float
    y: float
    z: float
    closed: bool = False
    held: Thing | None = None

    @property
    def low(self) -> bool:
        return self.z < OBJECT_HEIGHT

    @property
    def opening(self) -> float:
        """1 when open, 0 when shut on nothing, and in between around an object."""
        return 0.5 if self.held else float(not self.closed)


def distance(a: Thing | Tool, b: Thing | Tool) -> float:
    """Along the table, whatever the heights."""
    return math.hypot(a.x - b.x, a.y - b.y)


def clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@dataclass
class Scene:
    objects: list[Thing]
    targets: list[Thing]
    tools: list[Tool]
    background: int | None = None
    """The number of a tablecloth."""

    @classmethod
    def random(cls, rng: np.random.Generator) -> Scene:
        """Three different objects and two different targets, well apart, with no robot yet."""
        names = [OBJECTS[i] for i in rng.permutation(len(OBJECTS))[:3]]
        names += [TARGETS[i] for i in rng.permutation(len(TARGETS))[:2]]
        things: list[Thing] = []
        for name in names:
            things.append(Thing.apart(name, things, rng))
        return cls(things[:3], things[3:], [])

    def resting(self) -> list[Thing]:
        """The objects that no tool holds."""
        return [thing for thing in self.objects if all(tool.held is not thing for tool in self.tools)]

    def between_jaws(self, tool: Tool) -> Thing | None:
        if not tool.low:
            return None
        nearest = min(self.resting(), key=lambda thing: distance(thing, tool))
        return nearest if distance(nearest, tool) <= GRASP_TOLERANCE else None

    def move(self, tool: Tool, goal: Point) -> None:
        """Moves a tool in a straight line. Open jaws pass around objects; low, shut jaws shove them."""
        x, y = (clamp(value, -HALF_TABLE, HALF_TABLE) for value in goal[:2])
        dx, dy, dz = x - tool.x, y - tool.y, clamp(goal[2], 0, MAX_HEIGHT) - tool.z
        pieces = max(1, math.ceil(math.hypot(dx, dy) / _CONTACT_STEP)) if tool.closed else 1
        for _ in range(pieces):
            tool.x, tool.y, tool.z = tool.x + dx / pieces, tool.y + dy / pieces, tool.z + dz / pieces
            if tool.held:
                tool.held.x, tool.held.y = tool.x, tool.y
            if tool.closed and tool.low:
                self._shove(tool, OBJECT_RADIUS if tool.held else TOOL_RADIUS, dx / pieces, dy / pieces)

    def _shove(self, pusher: Tool | Thing, radius: float, dx: float, dy: float) -> None:
        """Contact is sticky: what lies ahead of the pusher moves with it, and shoves what lies ahead of that."""
        for thing in self.resting():
            ahead = (thing.x - pusher.x) * dx + (thing.y - pusher.y) * dy > 0
            if ahead and distance(thing, pusher) < radius + OBJECT_RADIUS:
                edge = HALF_TABLE - OBJECT_RADIUS
                thing.x, thing.y = clamp(thing.x + dx, -edge, edge), clamp(thing.y + dy, -edge, edge)
                if isinstance(pusher, Tool):
                    self._shove(thing, OBJECT_RADIUS, dx, dy)

    def grip(self, tool: Tool, close: bool) -> None:
        if close and not tool.closed:
            tool.held = self.between_jaws(tool)
        elif not close:
            tool.held = None
        tool.closed = close
