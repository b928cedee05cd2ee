"""Records what a policy that plans is trained on, as RLDS and Parquet.

The gantry does chores, with subtask labels, on a few tablecloths. Two other robots only place one object, and there
are questions about scenes. Both of those have many more tablecloths.
"""

import argparse
from pathlib import Path

from octojax.sim.captions import write_questions
from octojax.sim.record import record

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out", type=Path)
parser.add_argument("--episodes", type=int, default=3000, help="by each robot")
parser.add_argument("--questions", type=int, default=30_000)
arguments = parser.parse_args()

out, episodes = arguments.out, arguments.episodes
print(record(out / "gantry", "gantry", episodes, ["clear", "gather", "place"], backgrounds="few", meddling=0.3))
for robot in ("scara", "picker"):
    print(record(out / robot, robot, episodes, ["place"], backgrounds="many"))
print(write_questions(out, arguments.questions, backgrounds="many"))
