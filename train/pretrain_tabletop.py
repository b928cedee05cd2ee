"""Pretrains on the recordings of data/record_tabletop.py, then scores each robot on the standard suite."""

import argparse
from pathlib import Path

import octojax
from octojax.evaluate.rates import Rate
from octojax.sim import ROBOTS
from octojax.sim.suite import run_suite

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("out", type=Path)
parser.add_argument("--recipe", default="octo-tiny", help="a recipe's name, or an experiment file")
parser.add_argument("--steps", type=int, default=20_000)
parser.add_argument("--scenes", type=int, default=200)
arguments = parser.parse_args()

robots = [robot for robot in ROBOTS if (arguments.data / robot).is_dir()]
data = [f"{arguments.data / robot}=1" for robot in robots]
policy = octojax.load(octojax.train(arguments.recipe, data, out=arguments.out, steps=arguments.steps))
for robot in robots:
    told, swapped = (
        Rate.of(episode.success for episode in run_suite(policy, robot, scenes=arguments.scenes, swap=swap))
        for swap in (False, True)
    )
    print(f"{robot}: {told}; with another scene's instruction, {swapped}")
