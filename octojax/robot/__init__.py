"""What a robot's numbers mean, and how they map to a model's and back."""

from octojax.robot.registry import builtin_robots, load_robot, parse_robot
from octojax.robot.spec import RobotSpec

__all__ = ["RobotSpec", "builtin_robots", "load_robot", "parse_robot"]
