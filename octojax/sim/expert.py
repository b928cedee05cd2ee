"""Scripted experts. They see the true scene and keep no memory, so they recover from any disturbance."""

from typing import NamedTuple

from octojax.sim.scene import MAX_HEIGHT, Point, Scene, Tool, distance
from octojax.sim.tasks import DIRECTIONS, Goal

_RUN_UP = 0.05


class Command(NamedTuple):
    """Where one tool should go and what its jaws should do, before a robot turns that into its own action."""

    goal: Point
    close: bool


def commands(scene: Scene, goal: Goal) -> list[Command]:
    """The tool nearest to the object does the work, and any other waits above the table."""
    done = goal.skill == "place" and goal.placed(scene)
    worker = None if done else min(scene.tools, key=lambda tool: distance(tool, goal.thing))
    skill = {"reach": _reach, "push": _push, "place": _place}[goal.skill]
    return [
        skill(tool, goal) if tool is worker else Command((tool.x, tool.y, MAX_HEIGHT), False) for tool in scene.tools
    ]


def _reach(tool: Tool, goal: Goal) -> Command:
    near = distance(tool, goal.thing) < 0.045
    return Command((goal.thing.x, goal.thing.y, 0 if near else MAX_HEIGHT), False)


def _push(tool: Tool, goal: Goal) -> Command:
    x, y = DIRECTIONS[goal.direction]
    dx, dy = goal.thing.x - tool.x, goal.thing.y - tool.y
    behind, aside = dx * x + dy * y, abs(dx * y - dy * x)
    if tool.low and tool.closed and 0 < behind < 0.08 and aside < 0.025:
        return Command((goal.thing.x + 0.03 * x, goal.thing.y + 0.03 * y, 0), True)
    lined_up = 0.02 < behind < 0.09 and aside < 0.03
    return Command((goal.thing.x - _RUN_UP * x, goal.thing.y - _RUN_UP * y, 0 if lined_up else MAX_HEIGHT), True)


def _place(tool: Tool, goal: Goal) -> Command:
    if tool.held is goal.thing:
        return Command((goal.target.x, goal.target.y, MAX_HEIGHT), distance(tool, goal.target) > 0.025)
    ready = tool.low and not tool.closed and distance(tool, goal.thing) < 0.02
    return Command(_reach(tool, goal).goal, ready)
