"""Writes captions of the built-in world's scenes as Parquet, and plain facts about it as JSON Lines."""

import argparse
from pathlib import Path

from octojax.sim.captions import write_captions

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out", type=Path)
parser.add_argument("--scenes", type=int, default=20_000)
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()

print(*write_captions(arguments.out, arguments.scenes, arguments.seed), sep="\n")
