"""The built-in world."""

from functools import partial

from octojax.errors import OctojaxError
from octojax.robot.spec import RobotSpec
from octojax.sim.adapters import Tasks, select
from octojax.sim.chores import CHORES
from octojax.sim.env import Tabletop
from octojax.sim.robots import ROBOTS
from octojax.sim.tasks import SKILLS, STANDARD_SKILL


def tasks(
    selection: str,
    spec: RobotSpec,
    robot: str | None = None,
    only: str | None = None,
    backgrounds: str | None = None,
    meddling: float = 0.0,
) -> Tasks:
    """By default, the standard suite on the robot that the spec names."""
    if (robot := robot or spec.name.removeprefix("tabletop_")) not in ROBOTS:
        raise OctojaxError(f"'{robot}' is not built in. Pass --env-arg robot=NAME, one of: {', '.join(ROBOTS)}.")
    skills = select("tabletop", selection, SKILLS + CHORES, {"": [STANDARD_SKILL], "all": SKILLS, "chores": CHORES})
    return {skill: partial(Tabletop, robot, skill, "rgb_array", only, backgrounds, meddling) for skill in skills}
