"""Trains one policy on the recordings of data/record_metaworld.py, and scores it on starts that they don't hold."""

import argparse
from pathlib import Path

import octojax
from octojax.console import stdout

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("out", type=Path)
parser.add_argument("--steps", type=int, help="by default, those of configs/metaworld.py")
parser.add_argument("--episodes", type=int, default=20, help="for each task")
parser.add_argument("--max-steps", type=int, help="by default, Meta-World's 500")
arguments = parser.parse_args()

config = Path(__file__).parent.parent / "configs/metaworld.py"
tasks = sorted(folder.name for folder in arguments.data.iterdir())
data = [f"{arguments.data / task}=1" for task in tasks]
run = octojax.train(config, data, out=arguments.out, overrides={"steps": arguments.steps} if arguments.steps else None)
results = octojax.roll_out(
    octojax.load(run),
    f"metaworld/{','.join(tasks)}",
    arguments.episodes,
    execution_horizon=4,
    max_steps=arguments.max_steps,
    out=arguments.out / "rollouts",
)
stdout.print(results.table())
