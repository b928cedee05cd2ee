"""Records a scripted expert of CartPole-v1 as RLDS. Run again, it adds only the episodes that are missing."""

import argparse
from pathlib import Path

from octojax.sim.cartpole import record_cartpole

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out", type=Path)
parser.add_argument("--episodes", type=int, default=80)
parser.add_argument("--seed", type=int, default=0, help="of the first episode")
arguments = parser.parse_args()

print(record_cartpole(arguments.out, arguments.episodes, arguments.seed))
