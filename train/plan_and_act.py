"""Trains a PaLM-E that plans and a policy that acts, and scores the two together on tasks of three steps.

Run again, it resumes.
"""

import argparse
from pathlib import Path

import octojax
from octojax.evaluate.rates import Rate
from octojax.sim import captions
from octojax.sim.record import EVALUATION_SEEDS, record

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out", type=Path)
parser.add_argument("--controller", default="openvla-tiny", help="any recipe that takes instructions")
parser.add_argument("--demonstrations", type=int, default=3000)
parser.add_argument("--questions", type=int, default=30_000)
parser.add_argument("--steps", type=int, help="by default, each recipe's")
parser.add_argument("--scenes", type=int, default=100, help="for each chore")
arguments = parser.parse_args()

out, settings = arguments.out, {"steps": arguments.steps} if arguments.steps else {}
chores, questions = out / "gantry", out / "questions.parquet"
if not any(chores.glob("[0-9]*")):
    record(chores, "gantry", arguments.demonstrations, ["clear", "gather", "place"], meddling=0.3)
if not questions.exists():
    captions.write_questions(out, arguments.questions)
planner = octojax.train("palm-e-tiny", [f"{chores}=0.7", f"{questions}=0.3"], out=out / "planner", overrides=settings)

# The controller never hears of a chore: its instruction is each step's subtask.
(spec := out / "controller.yaml").write_text("name: tabletop_gantry\nextends: tabletop_gantry\ninstruction: subtask\n")
source = {"path": chores, "robot": str(spec)}
controller = octojax.train(arguments.controller, [source], out=out / "controller", overrides=settings)

policy = octojax.load(controller, planner=planner)
for name, meddling in {"undisturbed": 0, "with an object moved back": 1}.items():
    trials = octojax.roll_out(policy, "tabletop/chores", arguments.scenes, env_args={"meddling": meddling}).trials
    print(f"Chores, {name}: {Rate.of(trial.success for trial in trials)}")

seeds = range(EVALUATION_SEEDS, EVALUATION_SEEDS + 2 * arguments.scenes)
print(f"Questions: {captions.answered(octojax.load(planner), seeds)}")
