"""Trains a PaLM-E that plans and an RT-1 that acts, and scores the two together on tasks of three steps.

DATA is the folder that data/record_chores.py wrote. Run again, it resumes.
"""

import argparse
from pathlib import Path

import octojax
from octojax.evaluate.rates import Rate
from octojax.sim import captions
from octojax.sim.record import EVALUATION_SEEDS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("out", type=Path)
parser.add_argument("--controller", default="rt1-tiny", help="any recipe that takes instructions")
parser.add_argument("--steps", type=int, help="by default, each recipe's")
parser.add_argument("--scenes", type=int, default=100, help="for each chore")
arguments = parser.parse_args()

data, out, settings = arguments.data, arguments.out, {"steps": arguments.steps} if arguments.steps else {}
sources = [f"{data / 'gantry'}=0.8", f"{data / 'questions.parquet'}=0.2"]
planner = octojax.train("palm-e-tiny", sources, out=out / "planner", overrides=settings)

# The controller never hears of a chore: its instruction is each step's subtask.
(spec := out / "controller.yaml").write_text("name: tabletop_gantry\nextends: tabletop_gantry\ninstruction: subtask\n")
source = {"path": data / "gantry", "robot": str(spec)}
controller = octojax.train(arguments.controller, [source], out=out / "controller", overrides=settings)

policy = octojax.load(controller, planner=planner)
for name, meddling in {"undisturbed": 0, "with an object moved back": 1}.items():
    world = {"backgrounds": "few", "meddling": meddling}
    trials = octojax.roll_out(policy, "tabletop/chores", arguments.scenes, env_args=world).trials
    print(f"Chores, {name}: {Rate.of(trial.success for trial in trials)}")

asked = captions.questioned(range(EVALUATION_SEEDS, EVALUATION_SEEDS + 2 * arguments.scenes), "many")
frames, questions, truths = zip(*asked, strict=True)
answers = octojax.load(planner).generate_batch(frames, questions)
print(f"Questions: {Rate.of(answer == truth for answer, truth in zip(answers, truths, strict=True))}")
