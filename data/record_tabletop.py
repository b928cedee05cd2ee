"""Records scripted demonstrations of the built-in world as RLDS, one dataset for each robot."""

import argparse
from pathlib import Path

from octojax.sim import ROBOTS, SKILLS
from octojax.sim.record import record

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out", type=Path)
parser.add_argument("--episodes", type=int, default=3000)
parser.add_argument("--robots", nargs="+", choices=ROBOTS, default=ROBOTS)
parser.add_argument("--skills", nargs="+", choices=SKILLS, default=SKILLS)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--only", metavar="INSTRUCTION", help="for a recipe that takes no language")
arguments = parser.parse_args()

for robot in arguments.robots:
    print(record(arguments.out / robot, robot, arguments.episodes, arguments.skills, arguments.seed, arguments.only))
