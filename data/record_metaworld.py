"""Records Meta-World's scripted experts as RLDS, one dataset for each task. Run again, it skips those that it has."""

import argparse
from pathlib import Path

from octojax.sim.adapters.metaworld import MT10, TASKS
from octojax.sim.record import record_metaworld

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out", type=Path)
parser.add_argument("--episodes", type=int, default=50, help="for each task")
parser.add_argument("--tasks", nargs="+", choices=TASKS, default=MT10, metavar="TASK", help="by default, MT10's")
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()

for task in arguments.tasks:
    if not any((arguments.out / task).glob("[!.]*")):
        print(record_metaworld(arguments.out / task, task, arguments.episodes, arguments.seed))
